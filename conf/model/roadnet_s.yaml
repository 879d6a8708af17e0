defaults:
  - _roadnet
  - _self_

name: roadnet_s
image_size: 512
