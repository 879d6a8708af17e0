name: d1
image_size: auto
square_side: 640
