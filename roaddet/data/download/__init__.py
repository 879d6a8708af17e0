"""Downloading and unpacking the RDD data sets."""
