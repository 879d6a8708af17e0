# roaddet evaluate
truth: ???
weights: null
predictions: null  # detections.jsonl, COCO results or a submission
classes: null      # the model's, or every label found
rename: []         # {OLD:NEW,...}, for the labels of `truth`
threshold: null    # one for all classes, in place of the stored ones
challenge: null    # 2018 or 2020
device: auto
out: null
overwrite: false
