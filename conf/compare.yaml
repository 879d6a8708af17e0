# roaddet compare
runs: ???
metric: AP50  # to rank by: AP50, AP, AP75, F1 or F1_top5
out: null
overwrite: false
