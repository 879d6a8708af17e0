"""YOLO text labels: a row `class cx cy w h`, or a class and a polygon, in fractions of the image.

Keypoints may follow a box. A confidence, a track id or both may follow any of these.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.core.labelled import Annotation, Record
from roaddet.formats.shapes import hull
from roaddet.formats.values import class_name, finite, whole

_MAX_BYTES = 2**24
# Boxes may overhang the image, but beyond this the numbers are pixels or percentages.
_LARGEST_FRACTION = 2.0
_ROUNDING = 0.01
_SURE_KEYPOINT = 0.5  # the least confidence of a keypoint that counts as a sign of keypoints
_ROW = re.compile(r"(\s*#.*\n)*\s*\S+([ \t,;]+[-+.\deE]+){4}")


@dataclass(frozen=True)
class RowMeaning:
    """What other files say about the rows."""

    names: Sequence[str]
    names_file: Path | None
    keypoint_numbers: int


@dataclass(frozen=True)
class RowStyle:
    """What the clear rows in a folder show about those that could be read in two ways."""

    has_one_length: bool  # among the long rows, give or take a track id; polygons differ in length
    has_keypoints: bool
    has_track_ids: bool | None  # None if no row tells, or the rows disagree


def style_of(folder: Path) -> RowStyle:
    """Return the style of the label files in `folder`. A tool ends all its rows in the same way."""
    lengths, has_keypoints, extended = set(), False, set()
    for path in (path for path in folder.iterdir() if path.suffix.lower() == ".txt"):
        with suppress(UserError, ValueError):  # notes, or a broken file that is reported in its turn
            for _, fields in _rows(path):
                if len(numbers := [finite(field) for field in fields[1:]]) < 4:
                    break
                if len(numbers) > 6:
                    lengths.add(len(numbers))
                has_keypoints = has_keypoints or _shows_keypoints(numbers)
                if not _may_end_in_track_id(numbers):
                    extended.add(_count_extras(numbers) > 0)
    has_one_length = max(lengths, default=0) - min(lengths, default=0) <= 1
    return RowStyle(has_one_length, has_keypoints, extended.pop() if len(extended) == 1 else None)


def read(
    path: Path, size: tuple[int, int], meaning: RowMeaning, styles: Callable[[Path], RowStyle]
) -> Annotation:
    """Read one file, with a cached `style_of` as `styles`.

    An id without a name is named by its number, unless a file gave the names.
    """
    (width, height), names, names_file = size, meaning.names, meaning.names_file
    boxes, box_names = [], []
    for line_number, fields in _rows(path):
        try:
            left, top, right, bottom = _box(fields[1:], meaning.keypoint_numbers, lambda: styles(path.parent))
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


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), start=1):
        if fields := line.partition("#")[0].split():
            yield line_number, fields


def _box(fields: list[str], keypoint_numbers: int, style: Callable[[], RowStyle]) -> Sequence[float]:
    numbers = [finite(field) for field in fields]
    if len(numbers) < 4:
        raise ValueError(
            f"expected `class cx cy w h` or a polygon, separated by spaces; found {len(numbers) + 1} fields"
        )
    if keypoint_numbers and len(numbers) - 4 not in (0, 1, 2, *range(keypoint_numbers, keypoint_numbers + 3)):
        raise ValueError(f"kpt_shape asks for {5 + keypoint_numbers} fields; found {len(numbers) + 1}")
    if keypoint_numbers or (len(numbers) > 6 and _has_keypoints(numbers, style)):
        coordinates = numbers[:4]
    elif _may_end_in_track_id(numbers):
        coordinates = numbers[:-2] if _ends_in_track_id(fields, numbers, style) else numbers
    else:
        coordinates = numbers[: len(numbers) - _count_extras(numbers)]
    if any(abs(number) > _LARGEST_FRACTION for number in coordinates):
        raise ValueError("coordinates must be fractions of the image from 0 to 1, not pixels")
    return _corners(coordinates)


def _corners(coordinates: list[float]) -> list[float]:
    """Return the corners of a box `cx cy w h`, or of a polygon's hull."""
    if len(coordinates) > 4:
        return hull(coordinates)
    x, y, width, height = coordinates
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _count_extras(numbers: list[float]) -> int:
    """Return how many numbers clearly follow a box or a polygon: a confidence, a track id or both."""
    if len(numbers) % 2:
        return 1
    has_track_id = len(numbers) > 4 and any(n.is_integer() and not 0 <= n <= 1 for n in numbers[-2:])
    return 2 if has_track_id and min(numbers[-2:]) <= 1 else 0


def _may_end_in_track_id(numbers: list[float]) -> bool:
    """Whether the last pair is a confidence and the track id 0 or 1, or else a corner on the image's edge."""
    if len(numbers) == 6:
        low, high = sorted(numbers[-2:])
        return _is_box_in_image(numbers) and (low == 0 < high < 1 or 0 < low < high == 1)
    return len(numbers) > 6 and len(numbers) % 2 == 0 and 0 < numbers[-2] < 1 and numbers[-1] in (0, 1)


def _ends_in_track_id(fields: list[str], numbers: list[float], style: Callable[[], RowStyle]) -> bool:
    """Settle a row that `_may_end_in_track_id`."""
    if _corners(numbers[:-2]) == _corners(numbers):
        return False
    if (has_track_ids := style().has_track_ids) is None and any(map(str.isdecimal, fields[-2:])):
        raise ValueError(
            f"`{' '.join(fields[-2:])}` could be a polygon's last corner, or a confidence and a track id. "
            "No other row in the folder tells. Write a corner with decimals, as in 1.0, or delete the id"
        )
    return bool(has_track_ids)


def _has_keypoints(numbers: list[float], style: Callable[[], RowStyle]) -> bool:
    has_flags = _has_visibility_flags(numbers)
    if has_flags and 2 in numbers[6::3]:
        return True
    # Flags of 0 and 1 could be corners on the image's edge.
    return style().has_one_length and (has_flags or style().has_keypoints)


def _has_visibility_flags(numbers: list[float]) -> bool:
    """Whether the row alone is a box and keypoints `x y flag`."""
    flags, extras = numbers[6::3], (len(numbers) - 4) % 3
    if not set(flags) <= {0, 1, 2}:
        return False
    if 2 in numbers[6:-1:3]:  # no polygon has a 2 among its fractions, though a last one may be its track id
        return True
    if extras > 1 or (extras and numbers[-1] <= 1) or not _is_box_in_image(numbers):
        return False
    keypoints = zip(numbers[4::3], numbers[5::3], flags, strict=False)
    return flags[-1] == 2 or all(_is_in_box(numbers, x, y) for x, y, flag in keypoints if flag)


def _shows_keypoints(numbers: list[float]) -> bool:
    """Whether the row is a clear sign of keypoints, with flags or with confidences."""
    keypoints = list(zip(numbers[4::3], numbers[5::3], numbers[6::3], strict=False))
    if 2 in numbers[6:-1:3]:
        return _has_visibility_flags(numbers)
    # As a polygon, it would leave the box with every third number and with no other.
    return (
        len(keypoints) > 1
        and _is_box_in_image(numbers)
        and all(
            _is_in_box(numbers, x, y)
            and _SURE_KEYPOINT <= confidence < 1
            and not _is_in_box(numbers, *((x, confidence) if index % 2 else (confidence, y)))
            for index, (x, y, confidence) in enumerate(keypoints)
        )
    )


def _is_box_in_image(numbers: list[float]) -> bool:
    return all(-_ROUNDING <= edge <= 1 + _ROUNDING for edge in _corners(numbers[:4]))


def _is_in_box(numbers: list[float], x: float, y: float) -> bool:
    centre_x, centre_y, width, height = numbers[:4]
    return abs(x - centre_x) <= width / 2 + _ROUNDING and abs(y - centre_y) <= height / 2 + _ROUNDING
