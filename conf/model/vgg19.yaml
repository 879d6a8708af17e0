defaults:
  - _classifier
  - _self_

name: vgg19
network: vgg19.tv_in1k
lr_factor: 0.02
