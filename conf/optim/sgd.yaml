name: sgd
weight_decay: 4.0e-5
warmup_lr: 1.0e-4
