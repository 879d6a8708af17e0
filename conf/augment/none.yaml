# No policy. The flip and the scale jitter remain, as in the paper.
name: none
