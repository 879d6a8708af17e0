defaults:
  - _classifier
  - _self_

name: inception_v3
network: inception_v3.tv_in1k
image_size: 299
