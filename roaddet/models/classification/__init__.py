"""Classifiers and their ensembles."""
