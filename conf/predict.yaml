# roaddet predict
weights: ???     # best.pt, model.onnx, model.xml or combination.json; an ensemble as [A,B]
source: ???      # an image, a video, a folder, a glob pattern or a .txt list; several as [A,B]
threshold: null  # one for all classes, in place of the stored ones
tta: null        # true or flip; off, unless a combination has it
tile: null       # true, or a tile's side in pixels; off, unless a combination has it
combine: null    # for several classifiers: average (the default), majority, min or max
fps: null        # frames a second to take from a video; all by default
draw: false
challenge: null  # 2018 or 2020
runtime: auto    # torch, onnx or openvino
half: false      # 16-bit arithmetic, on a GPU or with OpenVINO
device: auto
out: null
overwrite: false
