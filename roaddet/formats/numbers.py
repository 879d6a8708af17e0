"""Numbers in label and prediction files."""

import math
from typing import Any


def finite(value: Any) -> float:
    """`value` as a float. The ValueError for anything else reads well after a file name."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"expected a number, found {value!r:.40}")
    return number


def whole(value: Any) -> int:
    number = finite(value)
    if not number.is_integer():
        raise ValueError(f"expected a whole number, found {value!r:.40}")
    return int(number)


def four_numbers(values: Any) -> list[float]:
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError(f"a box has four numbers, found {values!r:.60}")
    return [finite(value) for value in values]


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """A label file's idea of the picture's size. Tools leave it out, empty or zero."""
    try:
        size = round(finite(width)), round(finite(height))
    except ValueError:
        return None
    return size if min(size) > 0 else None
