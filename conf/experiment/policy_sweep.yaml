# @package _global_
# The paper's trial of augmentation policies: D0 on one fixed random quarter of the training set.
defaults:
  - paper_d0
  - _self_

data:
  fraction: 0.25  # drawn by data.seed, so every policy and every seed sees the same images
trainer:
  epochs: 150

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      augment: none,v0,v1,v2,v3
