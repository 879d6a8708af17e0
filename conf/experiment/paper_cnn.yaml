# @package _global_
# A plain CNN against VGG-19 on frames of road video. For the latter, add model=vgg19.
# Not published: the layers, the optimiser and the batch, which are roaddet's.
defaults:
  - override /model: cnn_large
  - _self_

trainer:
  epochs: 40
