"""Data sets as lists of records."""
