"""Composing and validating the settings of each command."""
