"""Weights and pixels in, detections out."""
