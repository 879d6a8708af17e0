# @package _global_
# The one that we recommend. docs/results.md has the measurements.
defaults:
  - _classifier
  - override /optim: muon
  - _self_

model:
  name: classifier
  network: mobilenetv3_large_100.ra_in1k
  image_size: 192
  lr_factor: 0.5
  label_smoothing: 0.05
  freeze_stem: auto
  drop_path: 0.1
augment:
  scale: [0.7, 1.1]
  lighting: 0.35
