name: d2
image_size: auto
square_side: 768
