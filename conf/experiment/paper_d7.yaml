# @package _global_
# Derived: only D0's optimiser, schedule and batch were published, and they are used here.
# The anchors are those of the authors' code.
defaults:
  - _paper
  - override /model: d7
  - override /data: rdd2020
  - override /augment: v1
  - override /optim: sgd
  - _self_

model:
  anchors:
    scale: 5.0
    ratios: [[0.7, 1.4], [1.0, 1.0], [1.2, 0.8], [1.6, 0.6], [2.3, 0.4]]
