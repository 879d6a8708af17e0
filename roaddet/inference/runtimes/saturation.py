"""The largest int8 weight that every CPU computes with correctly."""

# x86 without VNNI adds two products of a uint8 input and an int8 weight in 16 bits, and clips the sum at
# 32,767. With weights of 7 bits the sum is at most 2 * 255 * 64 = 32,640, whatever the input.
MAX_WEIGHT_LEVEL = 64
