"""YOLO text labels: a row `class cx cy w h`, or a class and a polygon, in fractions of the image.

Keypoints may follow a box. A confidence, a track id or both may follow any of these.
"""

import re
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
# Boxes may overhang the image, but beyond this the numbers are pixels or percentages.
_LARGEST_FRACTION = 2.0
_ROUNDING = 0.01
_ROW = re.compile(r"(\s*#.*\n)*\s*\S+([ \t,;]+[-+.\deE]+){4}")


def read(
    path: Path,
    names: Sequence[str],
    width: int,
    height: int,
    names_file: Path | None = None,
    keypoint_numbers: int = 0,
) -> Annotation:
    """Read one file. An id that `names` does not cover is named by its number, unless a file gave them."""
    boxes, box_names = [], []
    for line_number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), start=1):
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        try:
            left, top, right, bottom = _box(fields[1:], keypoint_numbers)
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


def has_rows(path: Path) -> bool:
    """Whether a text file starts like labels, where it could be notes or a list of images."""
    try:
        return bool(_ROW.match(read_text(path, _MAX_BYTES)))
    except UserError:
        return True  # labels in another encoding are labels still


def to_text(record: Record) -> str:
    corners = record.boxes.reshape(-1, 2, 2) / (record.width, record.height)
    rows = np.column_stack([record.labels, corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    return "".join(" ".join(np.format_float_positional(n, 10, trim="-") for n in row) + "\n" for row in rows)


def read_names(path: Path) -> list[str]:
    """Class names in id order, one a line."""
    if names := [class_name(line) for line in read_text(path, _MAX_BYTES).splitlines() if line.strip()]:
        return names
    raise UserError(f"{path} is empty. It should name the classes, one a line.")


def _box(fields: list[str], keypoint_numbers: int) -> Sequence[float]:
    numbers = [finite(field) for field in fields]
    if len(numbers) < 4:
        raise ValueError(
            f"expected `class cx cy w h` or a polygon, separated by spaces; found {len(numbers) + 1} fields"
        )
    x, y, width, height = coordinates = numbers[:4]
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if len(numbers) > 5 and not _starts_with_box(fields, numbers, box, keypoint_numbers):
        extras = len(numbers) % 2 or (2 if _is_track_id(fields[-1], least=2) else 0)
        box = hull(coordinates := numbers[: len(numbers) - extras])
    if any(abs(number) > _LARGEST_FRACTION for number in coordinates):
        raise ValueError("coordinates must be fractions of the image from 0 to 1, not pixels")
    return box


def _starts_with_box(
    fields: list[str], numbers: list[float], box: list[float], keypoint_numbers: int
) -> bool:
    """Tell a box with more numbers after it from a polygon."""
    rest = numbers[4:]
    if keypoint_numbers:
        if len(rest) in (2, *range(keypoint_numbers, keypoint_numbers + 3)):
            return True
        raise ValueError(f"kpt_shape asks for {5 + keypoint_numbers} fields; found {len(numbers) + 1}")
    is_in_image = min(box) >= -_ROUNDING and max(box) <= 1 + _ROUNDING
    if len(rest) == 2:  # a confidence and a track id, unless that 1 is the lower edge of a triangle
        return _is_track_id(fields[-1], least=1 if is_in_image else 2)
    keypoints = list(zip(rest[::3], rest[1::3], rest[2::3], strict=False))
    if len(rest) % 3 > 1 or any(visibility not in (0, 1, 2) for _, _, visibility in keypoints):
        return False
    if len(rest) % 3 and not fields[-1].isdecimal():
        return False
    left, top, right, bottom = np.add(box, [-_ROUNDING, -_ROUNDING, _ROUNDING, _ROUNDING])
    are_inside = all(
        left <= x <= right and top <= y <= bottom for x, y, visibility in keypoints if visibility
    )
    # No polygon has a 2 among its fractions, though a lone one could be its track id.
    return 2 in rest[2:-1:3] or (is_in_image and are_inside)


def _is_track_id(field: str, least: int) -> bool:
    return field.isdecimal() and float(field) >= least
