"""Class names and numbers in label and prediction files."""

import math
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np


def class_name(value: object) -> str:
    """Return a name with plain single spaces, so that names which look alike are one class."""
    if name := "" if value is None else " ".join(str(value).split()):
        return name
    raise ValueError("a class name is missing or empty")


def finite(value: Any) -> float:
    """Return `value` as a float. The ValueError for anything else reads well after a file name."""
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


def finite_array(values: list[Any]) -> np.ndarray:
    """Apply `finite` to many values at once."""
    with suppress(TypeError, ValueError, OverflowError):
        if np.isfinite(numbers := np.fromiter(values, np.float64, len(values))).all():
            return numbers
    return np.array([finite(value) for value in values])  # which names the culprit


def box_array(boxes: list[Any]) -> np.ndarray:
    """Return (N, 4) boxes from lists of four numbers."""
    if set(map(type, boxes)) - {list} or set(map(len, boxes)) - {4}:
        wrong = next(box for box in boxes if type(box) is not list or len(box) != 4)
        raise ValueError(f"a box has four numbers, found {wrong!r:.60}")
    return finite_array(list(chain.from_iterable(boxes))).reshape(-1, 4)


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Return a label file's idea of the image's size. Tools leave it out, empty or zero."""
    try:
        size = round(finite(width)), round(finite(height))
    except ValueError:
        return None
    return size if min(size) > 0 else None
