"""Where a data set keeps its files, and which labels belong to which image."""
