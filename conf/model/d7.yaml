name: d7
image_size: 1536
anchors:
  count: 8
