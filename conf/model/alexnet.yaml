defaults:
  - _classifier
  - _self_

name: alexnet
network: alexnet
lr_factor: 0.03
