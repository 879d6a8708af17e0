# @package _global_
# What roadnet_n to roadnet_l share. docs/roadnet.md gives the reasons.
defaults:
  - override /optim: muon

model:
  pretrained: imagenet  # there are no COCO weights
  freeze_stem: auto
data:
  rare_class_power: 0.75
augment:
  lighting: 0.2
optim:
  noise: null
trainer:
  largest_cpu_batch: 16
