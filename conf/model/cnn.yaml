defaults:
  - _classifier
  - _self_

name: cnn
network: cnn  # 16, 32 and 64 filters
image_size: 64
pretrained: none
