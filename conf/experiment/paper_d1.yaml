# @package _global_
# Derived: only D0's optimiser, schedule and batch were published, and they are used here.
# The anchors are those of the authors' code.
defaults:
  - _paper
  - override /model: d1
  - override /data: rdd2020
  - override /augment: v1
  - override /optim: sgd
  - _self_

model:
  anchors:
    scale: 3.0
    ratios: [[0.6, 1.6], [0.8, 1.2], [1.0, 1.0], [1.2, 0.8], [1.5, 0.7], [1.9, 0.5], [2.5, 0.4]]
