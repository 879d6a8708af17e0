name: lbp_cascade
image_size: 256
pretrained: none
