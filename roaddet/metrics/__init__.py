"""Scores of detections against records."""
