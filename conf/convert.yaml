# roaddet convert
source: ???    # a data set, or several as [A,B]
format: ???    # voc, coco or yolo
classes: null  # every label found
rename: []     # {OLD:NEW,...}
out: null
overwrite: false
