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
# Each trial costs about a tenth of a full training. Only the best and the baseline train in full.
screen: {size: 0.5, epochs: 0.3}
finalists: 1
confirm_seeds: 2
drop: behind
