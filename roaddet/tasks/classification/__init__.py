"""Classification: one class for each image, or for each patch cut from it."""
