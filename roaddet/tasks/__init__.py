"""The `Task` contract, and a package for each task."""
