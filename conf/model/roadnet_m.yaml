defaults:
  - _roadnet
  - _self_

name: roadnet_m
image_size: 640
