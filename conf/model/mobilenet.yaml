defaults:
  - _classifier
  - _self_

name: mobilenet
network: mobilenetv1_100.ra4_e3600_r224_in1k
