name: d3
image_size: 896
anchors:
  count: 8
