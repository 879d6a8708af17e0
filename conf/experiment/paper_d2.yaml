# @package _global_
# Derived: only D0's optimiser, schedule and batch were published, and they are used here.
# The anchors are those of the authors' code.
defaults:
  - _paper
  - override /model: d2
  - override /data: rdd2020
  - override /augment: v1
  - override /optim: sgd
  - _self_

model:
  anchors:
    scale: 3.0
    ratios: [[0.6, 1.7], [0.8, 1.3], [0.9, 1.1], [1.1, 0.9], [1.2, 0.8], [1.4, 0.7], [1.6, 0.6], [2.0, 0.5], [2.6, 0.4]]
