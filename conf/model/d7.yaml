name: d7
image_size: auto
square_side: 1536
anchors:
  count: 8
