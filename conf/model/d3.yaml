name: d3
image_size: auto
square_side: 896
anchors:
  count: 8
