defaults:
  - _classifier
  - _self_

name: timm
network: null  # give any of timm's names
