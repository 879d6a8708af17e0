name: d0
image_size: auto
square_side: 512
