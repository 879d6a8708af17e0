# @package _global_
# A small CNN, AlexNet and Xception by majority, on images segmented by thresholds.
# Not published: the thresholds, and which remedy for the imbalance was used.
defaults:
  - _plain_adam
  - override /model: vote
  - _self_

model:
  segmentation: [51, 102, 153, 204]
data:
  balance: oversample
trainer:
  epochs: 100
  recipe_batch_size: 8
