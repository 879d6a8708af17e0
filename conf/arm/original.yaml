# @package _global_
# The training images as they are.
augment:
  name: "off"
  policy: []
  flip: 0.0
  scale: [1.0, 1.0]
  lighting: 0.0
  mosaic: 0.0
