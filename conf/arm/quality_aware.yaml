# @package _global_
# Poor images restored or dropped, then the usual augmentation.
data:
  quality: true
