# roaddet audit
source: ???    # a data set, or several as [A,B]
val: null      # a validation set, to check for leaks from `source`
classes: null  # every label found
rename: []     # {OLD:NEW,...}
weights: null  # a trained model, to rank likely label errors
device: auto
out: null
overwrite: false
