# roaddet export
weights: ???   # a run's best.pt
format: onnx   # or openvino
int8: false
source: null   # images or a video to check on, and with int8 to calibrate on
out: null
overwrite: false
