# @package _global_
# What all classifiers share.
model:
  task: classification
  image_size: 224
  pretrained: imagenet
  drop_path: 0.0
  lr_factor: 0.25
augment:
  scale: [0.9, 1.1]
  lighting: 0.2
optim:
  noise: null
  backbone_lr_factor: 0.3
trainer:
  monitor: accuracy
  largest_cpu_batch: 32
