# roaddet evaluate
truth: ???
weights: null      # as for predict
predictions: null  # detections.jsonl, COCO results or a submission
classes: null      # the model's, or every label found
rename: []         # {OLD:NEW,...}, for the labels of `truth`
threshold: null    # one for all classes, in place of the stored ones
tta: null          # as for predict
tile: null
combine: null
fit_thresholds: false  # on `truth`, and store them in combination.json
report: true       # write report.html and analysis.json
challenge: null    # 2018 or 2020
runtime: auto
half: false
device: auto
out: null
overwrite: false
