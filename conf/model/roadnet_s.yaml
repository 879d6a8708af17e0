defaults:
  - _roadnet
  - _self_

name: roadnet_s
image_size: auto
square_side: 512
