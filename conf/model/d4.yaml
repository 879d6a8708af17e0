name: d4
image_size: 1024
anchors:
  count: 8
