# roaddet anchors
source: ???
classes: null
count: 7
image_size: 512
seed: 0
out: null
overwrite: false
