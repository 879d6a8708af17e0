# @package _global_
# Crack or no crack from the features of MobileNet, InceptionV3 and Xception, by a random forest.
# Not published: the number of trees and of folds.
defaults:
  - override /model: stack
  - _self_

model:
  folds: 5
