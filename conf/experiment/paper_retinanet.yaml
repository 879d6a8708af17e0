# @package _global_
# "An Asphalt Damage Dataset and Detection System Based on RetinaNet": VGG19, eight classes, Adam, batch 24.
# Derived from paper_d0, since they were not published: the policy, scale jitter, schedule and length.
# Also not published: the learning rate, the input size and the anchors, which are roaddet's defaults.
defaults:
  - _paper
  - override /model: retinanet_vgg19
  - override /data: rdd2018
  - override /augment: v1
  - override /optim: adamw
  - _self_

model:
  drop_path: 0.0  # VGG has no residual branches to drop
optim:
  weight_decay: 0.0  # which makes AdamW plain Adam
  backbone_lr_factor: 1.0
trainer:
  recipe_batch_size: 24
