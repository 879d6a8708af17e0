name: d2
image_size: 768
