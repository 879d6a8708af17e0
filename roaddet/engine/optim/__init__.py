"""Optimisers, the learning-rate schedule and the EMA."""
