# @package _global_
# The stacking paper's comparison: each of its networks trained alone. `evaluate combine=` joins the results.
defaults:
  - _plain_adam
  - _self_

model:
  image_size: 224
trainer:
  epochs: 10
  recipe_batch_size: 32
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mobilenet,inception_v3,xception
