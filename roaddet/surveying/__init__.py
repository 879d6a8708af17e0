"""From detections along a drive to defects on a map."""
