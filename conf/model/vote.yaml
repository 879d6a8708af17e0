defaults:
  - _classifier
  - _self_

name: vote
members: [cnn, alexnet, xception]
image_size: 299  # the most that a member takes
