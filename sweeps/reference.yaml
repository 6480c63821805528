# The published batch-size / learning-rate table: seven rows, unpruned, on the data as given.
# It was run with one seed. Add --seeds 3 to see how much of it is noise.
settings:
  recipe: reference
  duplicates: keep
points:
  - {batch_size: 8, lr: 1e-4}
  - {batch_size: 16, lr: 1e-4}
  - {batch_size: 32, lr: 1e-4}
  - {batch_size: 64, lr: 1e-4}
  - {batch_size: 128, lr: 1e-4}
  - {batch_size: 16, lr: 5e-5}
  - {batch_size: 16, lr: 1e-5}
objective: accuracy
pruner: none
drop: never
published:
  data: caltech16
  rows:
    - {accuracy: 0.9756, loss: 0.1054}
    - {accuracy: 0.9902, loss: 0.0471}
    - {accuracy: 0.9805, loss: 0.0488}
    - {accuracy: 0.9854, loss: 0.0360}
    - {accuracy: 0.9805, loss: 0.0664}
    - {accuracy: 0.9854, loss: 0.0563}
    - {accuracy: 0.9756, loss: 0.1204}
