"""Train, val and test: the splits that a data set brings along, and seeded ones."""
