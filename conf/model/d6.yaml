name: d6
image_size: 1280
anchors:
  count: 8
