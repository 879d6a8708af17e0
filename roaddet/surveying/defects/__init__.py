"""From the boxes in the frames of one drive to physical defects with a position and a size."""
