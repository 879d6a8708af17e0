defaults:
  - _classifier
  - _self_

name: xception
network: legacy_xception.tf_in1k
image_size: 299
