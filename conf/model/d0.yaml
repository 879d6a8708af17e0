name: d0
image_size: 512
