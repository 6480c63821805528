# The published rows first, then more learning rates for each batch size, and then a search over
# what that study held fixed or never tried.
# docs/studies.md has the measurements behind the sampler and the pruner.
settings:
  recipe: reference
points:
  - {batch_size: 8, lr: 1e-4}
  - {batch_size: 16, lr: 1e-4}
  - {batch_size: 32, lr: 1e-4}
  - {batch_size: 64, lr: 1e-4}
  - {batch_size: 128, lr: 1e-4}
  - {batch_size: 16, lr: 5e-5}
  - {batch_size: 16, lr: 1e-5}
  - {batch_size: 8, lr: 3e-5}
  - {batch_size: 8, lr: 3e-4}
  - {batch_size: 8, lr: 1e-3}
  - {batch_size: 16, lr: 3e-4}
  - {batch_size: 16, lr: 1e-3}
  - {batch_size: 32, lr: 3e-5}
  - {batch_size: 32, lr: 3e-4}
  - {batch_size: 32, lr: 1e-3}
  - {batch_size: 64, lr: 3e-5}
  - {batch_size: 64, lr: 3e-4}
  - {batch_size: 64, lr: 1e-3}
  - {batch_size: 128, lr: 3e-5}
  - {batch_size: 128, lr: 3e-4}
  - {batch_size: 128, lr: 1e-3}
space:
  batch_size: [8, 16, 32, 64, 128]
  lr: {low: 1e-5, high: 1e-3, log: true}
  weight_decay: {low: 1e-6, high: 0.1, log: true}
  freeze_epochs: {low: 0, high: 5}
  schedule: [constant, cosine]
  crop_scale: {low: 0.2, high: 1}
  label_smoothing: {low: 0, high: 0.2}
objective: accuracy
sampler: tpe
pruner: median
trials: 36
