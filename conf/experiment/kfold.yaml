# @package _global_
# Five-fold cross-validation. For another number: -m data.folds=3 data.fold=0,1,2
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.fold: 0,1,2,3,4
