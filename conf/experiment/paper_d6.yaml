# @package _global_
# Derived: only D0's optimiser, schedule and batch were published, and they are used here.
# The paper trained no D6, so its anchors are fitted by k-means.
defaults:
  - _paper
  - override /model: d6
  - override /data: rdd2020
  - override /augment: v1
  - override /optim: sgd
  - _self_
