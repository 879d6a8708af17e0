# @package _global_
# A search with Optuna for the highest trainer.monitor. Needs the `cluster` extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a trial that diverges does not end the search
    sampler:
      seed: 0  # so that a repeated search meets its finished trials again
    params:
      optim.lr: tag(log, interval(0.0005, 0.02))
      optim.weight_decay: tag(log, interval(0.001, 0.2))
      augment: choice(none, v0, v1)
