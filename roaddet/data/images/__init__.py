"""Work on the images themselves: finding, caching, cropping, comparing and judging them."""
