name: muon
weight_decay: 0.05
backbone_lr_factor: 0.3
