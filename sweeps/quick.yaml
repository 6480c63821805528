# A small search around the default recipe, which is its first trial and its baseline.
settings:
  recipe: quick
points:
  - {}
space:
  lr: {low: 0.2, high: 5, log: true, relative: true}  # Times the model's default.
  batch_size: [16, 32]
  crop_scale: {low: 0.25, high: 0.9}
sampler: tpe
pruner: median
trials: 10
finalists: 2
