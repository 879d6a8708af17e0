# @package _global_
# The published D0 recipe of Naddaf-Sh et al. 2020 (arXiv 2011.09577), which paper_d0 to paper_d7 share.
model:
  image_size: ${model.square_side}
  loss: focal
  drop_path: 0.2
data:
  undamaged_weight: 1.0
augment:
  scale: [0.1, 2.0]
optim:
  lr: auto  # SGD's rule gives the published 0.15 at batch 120, and scales it with the batch
  cooldown: 0.03226  # 10 of 310 epochs
trainer:
  epochs: 310
  recipe_batch_size: 120  # 40 on each of three GPUs
  sync_bn: true
  patience: null
