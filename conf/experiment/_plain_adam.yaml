# @package _global_
# Adam at a constant 1e-3 with neither decay nor a moving average, as in the classifiers' papers.
augment:
  scale: [1.0, 1.0]
  lighting: 0.0
optim:
  lr: 1.0e-3
  final_lr: 1.0e-3
  warmup_epochs: 0
  weight_decay: 0.0
  backbone_lr_factor: 1.0
trainer:
  sync_bn: true
  ema_decay: 0.0
  clip_norm: null
