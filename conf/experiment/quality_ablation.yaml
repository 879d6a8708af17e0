# @package _global_
# The three arms of "An Asphalt Damage Dataset and Detection System Based on RetinaNet", with any model and data.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +arm: original,augmented,quality_aware
