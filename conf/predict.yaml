# roaddet predict
weights: ???
source: ???
threshold: null  # one for all classes, in place of the stored ones
draw: false
challenge: null  # 2018 or 2020
device: auto
out: null
overwrite: false
