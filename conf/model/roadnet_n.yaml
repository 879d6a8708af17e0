defaults:
  - _roadnet
  - _self_

name: roadnet_n
image_size: auto
square_side: 384
