name: retinanet_resnet50
image_size: auto
square_side: 640
lr_factor: 0.15
freeze_stem: auto  # as torchvision does with pretrained weights
