defaults:
  - _roadnet
  - _self_

name: roadnet_n
image_size: 384
