"""Detection: a box, a class and a score for each damage in an image."""
