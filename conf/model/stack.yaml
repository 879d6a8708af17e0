defaults:
  - _classifier
  - _self_

name: stack
members: [mobilenet, inception_v3, xception]
