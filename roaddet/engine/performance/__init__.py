"""Precision, memory planning, compilation, CUDA graphs and the image cache."""
