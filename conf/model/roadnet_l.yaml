defaults:
  - _roadnet
  - _self_

name: roadnet_l
image_size: 768
