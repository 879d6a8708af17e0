# @package _global_
# Synthetic scenes and random first weights: nothing is downloaded.
data:
  name: demo
  default_epochs: 8
model:
  image_size: 256
  pretrained: none
