# @package _global_
# The model's usual augmentation.
data:
  quality: false
