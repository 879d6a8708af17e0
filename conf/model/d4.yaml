name: d4
image_size: auto
square_side: 1024
anchors:
  count: 8
