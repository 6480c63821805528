# A small search around the default recipe, which is its first trial and its baseline.
settings:
  recipe: quick
points:
  - {}
space:
  lr: {low: 2e-5, high: 5e-4, log: true}
  batch_size: [16, 32]
  crop_scale: {low: 0.25, high: 0.9}
sampler: tpe
pruner: median
trials: 10
finalists: 2
