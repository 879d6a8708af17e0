# The settings of this roaddet run.
seed: 0
challenge: null
model:
  name: retinanet_vgg19
  task: detection
  image_size: [256, 256]
  pretrained: none
  anchors:
    count: 7
    ratios: auto
    scale: auto
  loss: focal
  drop_path: 0.2
  lr_factor: 0.05
  freeze_norms: false
  freeze_stem: false
  network: null
  label_smoothing: 0.0
  segmentation: []
  members: []
  learner: forest
  trees: 200
  folds: null
  combine: majority
  stages: 10
data:
  name: demo
  root: /datasets
  train: null
  val: null
  classes: null
  fraction: 1.0
  val_fraction: 0.3
  seed: 0
  cache_gb: 4.0
  scenes: 1600
  default_minutes: 3.0
  rare_class_power: 0.0
  balance: none
  rename: []
  quality: false
  fold: null
  folds: 5
  val_country: null
augment:
  name: none
  flip: 0.5
  scale: [0.1, 2.0]
  mosaic: 0.0
  lighting: 0.0
  quarter_turns: auto
  box_only: image
  policy: []
optim:
  name: adamw
  lr: auto
  backbone_lr_factor: 1.0
  momentum: 0.9
  weight_decay: 0.0
  warmup_epochs: 3.0
  warmup_lr: 1.0e-05
  final_lr: 1.0e-05
  cooldown: 0.03226
  noise: [0.3, 0.9]
trainer:
  epochs: 2
  minutes: null
  batch_size: auto
  recipe_batch_size: 24
  accumulate: auto
  gradient_checkpointing: auto
  precision: auto
  device: auto
  devices: auto
  sync_bn: true
  workers: auto
  clip_norm: 10.0
  ema_decay: 0.9998
  monitor: AP50
  patience: null
  val_every: 1
  checkpoint_minutes: 5.0
  compile: false
  cuda_graphs: true
  autotune: auto
  largest_cpu_batch: 8
