name: d6
image_size: auto
square_side: 1280
anchors:
  count: 8
