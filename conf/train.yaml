# The groups of `roaddet train`, whose files hold only what differs from the keys' own defaults.
# `roaddet train --cfg job` lists and explains every key.
defaults:
  - train_keys  # declared in roaddet/config
  - _self_
  - augment: none
  - optim: adamw
  - model: roadnet_n
  - data: rdd2022
  - experiment: null
  - override hydra/job_logging: none

hydra:  # for sweeps, whose jobs make their own folders under `out`
  output_subdir: null
  sweep:
    subdir: .
