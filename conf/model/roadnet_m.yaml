defaults:
  - _roadnet
  - _self_

name: roadnet_m
image_size: auto
square_side: 640
