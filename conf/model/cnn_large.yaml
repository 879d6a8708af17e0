defaults:
  - _classifier
  - _self_

name: cnn_large
network: cnn_large  # a quarter of VGG-19's parameters
pretrained: none
lr_factor: 0.05
