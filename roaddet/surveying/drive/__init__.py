"""A drive: its frames, and when and where each was taken."""
