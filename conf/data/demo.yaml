# @package _global_
# Synthetic scenes and random first weights: nothing is downloaded.
data:
  name: demo
  default_minutes: 3
model:
  image_size: 256
  pretrained: none
