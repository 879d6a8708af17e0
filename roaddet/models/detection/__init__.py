"""Detectors, with their anchors, assignment and losses."""
