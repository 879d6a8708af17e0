# roaddet train. Every key stands here; the groups below hold only what differs.
defaults:
  - _self_
  - augment: none
  - optim: adamw
  - model: roadnet_n
  - data: rdd2022
  - experiment: null
  - override hydra/job_logging: none

out: null           # by default a fresh folder under runs/
overwrite: false    # replace the run in `out`
resume: null        # a run's folder: go on with its own settings
seed: 0             # of the first weights, the image order and the augmentation
challenge: null     # 2018 or 2020, for F1_top5 where the classes do not settle it

model:
  name: ???
  task: detection   # or classification
  image_size: ???   # a side or [height,width]; for a detector, in multiples of 128. Unless given, a roaddet file's
  pretrained: coco  # coco, imagenet, none or a file
  anchors:          # RoadNet has none
    count: 7        # of ratios to fit; unless given, a roaddet file's
    ratios: auto    # or [[width,height],...]
    scale: auto     # the smallest anchor's side, in strides
  loss: aligned     # or focal, the papers' loss
  drop_path: auto   # the backbone's stochastic depth: 0.2 in a long run of RoadNet or EfficientDet, else 0
  lr_factor: 1.0    # on an `auto` learning rate
  freeze_norms: false  # keep batch norm to its stored statistics
  freeze_stem: false   # the backbone up to stride 4; `auto` freezes a pretrained one in a short run
  network: null     # a classifier's: any of timm's names
  label_smoothing: 0.0
  segmentation: []  # grey levels such as [64,128,192], at which a classifier's input is cut into flat greys
  members: []       # of a stack or a vote: models, timm's names or, for a vote, trained .pt files
  learner: forest   # of a stack; or bagging or boosting
  trees: 200
  folds: null       # cross-validate a stack on its training images
  combine: majority # of a vote; or min, max, average or stacker
  stages: 10        # of the cascade, at most

data:
  name: ???
  root: ${oc.env:ROADDET_DATA,datasets}  # holds the RDD presets
  train: null       # any supported data set, or several as [A,B], in place of the preset
  val: null         # without it, a split of the training set
  classes: null     # the preset's, or with data.train every label found
  rename: []        # {OLD:NEW,...}: labels that mean the same class
  quality: false    # restore or drop blurred, flat and noisy training pictures
  fraction: 1.0     # of the training set to use
  val_fraction: 0.1
  fold: null        # validate on this fold, from 0
  folds: 5
  val_country: null # validate on this country, and train on the others
  rare_class_power: 0.0  # up to 1: how much more often the images of rare classes come
  balance: none     # of a classifier's classes: oversample, undersample or weights
  seed: 0           # of the split, the fraction, the anchors and the demo's scenes
  cache_gb: auto    # of decoded training images for each node: 4 a process, within a quarter of its memory
  scenes: 1600      # for data=demo to draw
  default_epochs: 100  # the run's length if the trainer has none

augment:
  name: ???
  flip: 0.5         # the probability of a left-right mirror
  scale: auto       # [0.5,1.6] in a long run, else [0.8,1.25]
  lighting: 0.0     # the largest change of contrast and of brightness, as a share
  mosaic: 0.0       # the probability that four pictures share the input
  quarter_turns: auto  # for a classifier; `auto` only for damaged against undamaged
  box_only: image   # or `boxes`, as the policies were first published
  policy: []        # rows of [operation, probability, magnitude]

optim:
  name: ???
  lr: auto          # the peak; follows the batch size
  backbone_lr_factor: 1.0  # for a pretrained backbone
  momentum: 0.9
  weight_decay: ???
  warmup_epochs: 3  # and at most 5% of the run
  warmup_lr: 1.0e-5
  final_lr: 1.0e-5
  cooldown: 0.0     # the share of the run to spend at final_lr
  noise: [0.3, 0.9] # the part of the run in which each epoch's rate varies at random

trainer:
  epochs: null
  minutes: null     # for the whole command; with epochs, whichever ends first
  batch_size: auto  # images per update, over all processes: the recipe's, or 8 to 32 for each GPU
  recipe_batch_size: null
  largest_cpu_batch: 8  # that `auto` chooses
  accumulate: auto  # micro-batches to split each process's share into: as few as fit in memory
  gradient_checkpointing: auto  # on where two images would not fit without
  precision: auto   # bf16, fp16 or fp32
  compile: auto     # torch.compile, which takes minutes to start: on in a GPU run of over half an hour
  cuda_graphs: true # replay the network's kernels, unless norms are synchronised or memory is short
  autotune: auto    # cuDNN times its kernels first: on in a long GPU run without graphs
  device: auto      # cpu, cuda, cuda:N or mps
  devices: auto     # processes per node: one for each visible GPU
  sync_bn: auto     # batch-norm statistics over all GPUs: on where each takes under 8 images at once
  workers: auto     # processes that load images
  clip_norm: 10.0
  ema_decay: 0.9998 # the limit that the average's decay warms up to
  monitor: AP50     # picks best.pt: AP50, AP or F1; for a classifier accuracy, kappa or F1
  patience: 50      # epochs without a better score before stopping
  val_every: 1      # epochs
  checkpoint_minutes: 5  # at most, between saves of last.pt

hydra:  # for sweeps, whose jobs make their own folders under `out`
  output_subdir: null
  sweep:
    subdir: .
