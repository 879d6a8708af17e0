"""Quantising an exported model, and checking it against its source."""
