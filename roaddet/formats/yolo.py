"""YOLO text labels: a row `class cx cy w h`, or a class and a polygon, in fractions of the picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.core.labelled import Annotation, Record
from roaddet.formats.names import class_name
from roaddet.formats.numbers import finite, whole
from roaddet.formats.shapes import hull

_MAX_BYTES = 2**24
# Boxes may overhang the picture, but beyond this the numbers are pixels or percentages.
_LARGEST_FRACTION = 2.0


def read(
    path: Path, names: Sequence[str], width: int, height: int, names_file: Path | None = None
) -> Annotation:
    """Read one file. An id that `names` does not cover is named by its number, unless a file gave them."""
    boxes, box_names = [], []
    for line_number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), start=1):
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        try:
            left, top, right, bottom = _box([finite(field) for field in fields[1:]])
            class_id = whole(fields[0])
        except ValueError as error:
            raise UserError(f"The label file {path} is broken: line {line_number}: {error}.") from None
        if names_file and class_id >= len(names):
            raise UserError(
                f"{path} has the id {class_id}, but {names_file} names only 0 to {len(names) - 1}."
            )
        boxes.append([left * width, top * height, right * width, bottom * height])
        box_names.append(names[class_id] if 0 <= class_id < len(names) else str(class_id))
    return Annotation.from_names(boxes, box_names, source=path)


def to_text(record: Record) -> str:
    corners = record.boxes.reshape(-1, 2, 2) / (record.width, record.height)
    rows = np.column_stack([record.labels, corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    return "".join(" ".join(np.format_float_positional(n, 10, trim="-") for n in row) + "\n" for row in rows)


def read_names(path: Path) -> list[str]:
    """Class names in id order, one a line."""
    if names := [class_name(line) for line in read_text(path, _MAX_BYTES).splitlines() if line.strip()]:
        return names
    raise UserError(f"{path} is empty. It should name the classes, one a line.")


def _box(numbers: list[float]) -> Sequence[float]:
    if any(abs(number) > _LARGEST_FRACTION for number in numbers):
        raise ValueError("coordinates must be fractions of the picture from 0 to 1, not pixels")
    if len(numbers) == 4:
        x, y, width, height = numbers
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(numbers) >= 6 and len(numbers) % 2 == 0:
        return hull(numbers)
    raise ValueError(
        f"expected `class cx cy w h` or a polygon, separated by spaces; found {len(numbers) + 1} fields"
    )
