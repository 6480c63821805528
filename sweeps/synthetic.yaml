# The small line CNN on generated images. It downloads nothing and ends within a minute.
settings:
  recipe: lines
  data_root: builtin:lines
points:
  - {}
space:
  batch_size: [8, 16, 32, 64]
  lr: {low: 3e-4, high: 2e-2, log: true}
objective: accuracy
sampler: tpe
pruner: median
trials: 12
finalists: 2
