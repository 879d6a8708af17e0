"""Inspecting a data set for duplicates, leaks and bad images."""
