"""Detections along a drive become defects on a map."""
