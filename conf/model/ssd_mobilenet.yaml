name: ssd_mobilenet
image_size: 384
pretrained: imagenet
freeze_stem: auto
