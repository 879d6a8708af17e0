"""Finding and reading the labels of a data set in each format."""
