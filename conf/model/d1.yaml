name: d1
image_size: 640
