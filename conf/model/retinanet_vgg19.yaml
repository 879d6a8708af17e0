name: retinanet_vgg19
image_size: auto
square_side: 640
pretrained: imagenet  # there are no COCO weights
lr_factor: 0.05       # VGG has no normalisation layers
