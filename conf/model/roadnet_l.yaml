defaults:
  - _roadnet
  - _self_

name: roadnet_l
image_size: auto
square_side: 768
