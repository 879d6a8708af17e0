# roaddet convert
source: ???    # a data set, or several as [A,B]
format: ???    # voc, coco or yolo; crops, for a folder of patches for each class; frames, from videos
fps: 2         # frames a second
classes: null  # every label found
rename: []     # {OLD:NEW,...}
out: null
overwrite: false
