"""Upright boxes around the other shapes that labelling tools draw."""

import math
from collections.abc import Sequence

from roaddet.formats.values import finite


def hull(coordinates: Sequence[object]) -> list[float]:
    """Return the box around the points x, y, x, y..."""
    numbers = [finite(value) for value in coordinates]
    if not numbers or len(numbers) % 2:
        raise ValueError(f"a shape needs pairs of coordinates, and has {len(numbers)} numbers")
    xs, ys = numbers[::2], numbers[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def rotated(box: Sequence[float], degrees: float, is_ellipse: bool = False) -> list[float]:
    """Return the upright box around a box, or the ellipse inside it, that is turned about its centre."""
    left, top, right, bottom = box
    if not degrees:
        return [left, top, right, bottom]
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = right - left, bottom - top
    parts = (width * cos, height * sin), (width * sin, height * cos)
    width, height = (math.hypot(*pair) if is_ellipse else sum(pair) for pair in parts)
    x, y = (left + right) / 2, (top + bottom) / 2
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
