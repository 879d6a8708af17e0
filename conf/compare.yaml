# roaddet compare
runs: ???
metric: null  # AP50, or accuracy for classifiers; also AP, AP75, F1, F1_top5 or kappa
out: null
overwrite: false
