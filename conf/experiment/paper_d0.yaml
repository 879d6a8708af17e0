# @package _global_
# The published recipe. The anchors are those of the authors' code.
defaults:
  - _paper
  - override /model: d0
  - override /data: rdd2020
  - override /augment: v1
  - override /optim: sgd
  - _self_

model:
  anchors:
    scale: 3.0
    ratios: [[0.6, 1.6], [0.8, 1.2], [1.0, 1.0], [1.2, 0.8], [1.5, 0.7], [1.9, 0.5], [2.5, 0.4]]
