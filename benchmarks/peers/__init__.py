"""Other tools, each driven through its own documented interface."""
