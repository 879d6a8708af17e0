"""Challenge submissions: `name.jpg,class xmin ymin xmax ymax class ...`, a line for every image."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from roaddet.core import challenge
from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.formats.values import finite, whole


def format_line(image: str, detections: Detections, year: int) -> str:
    kept = challenge.as_submitted(detections, year)
    numbers = np.column_stack([kept.labels + 1, kept.boxes]).astype(int).ravel()
    return f"{PurePosixPath(image).name},{' '.join(map(str, numbers))}\n"


def naming_problem(images: Iterable[str]) -> str | None:
    """Return why a submission, which holds bare file names, cannot name these images. None if it can."""
    by_file_name: dict[str, str] = {}
    for image in images:
        file_name = PurePosixPath(image).name
        if file_name in by_file_name:
            return f"{by_file_name[file_name]} and {image} have the same file name"
        if any(character in file_name for character in ',"\r\n'):
            return f"the name {file_name!r} holds a comma, a quote or a line break"
        by_file_name[file_name] = image
    return None


def parse(text: str, path: Path, year: int) -> Iterator[tuple[str, Detections]]:
    """Yield all boxes of each line. The file has no scores, so these are made up to fall in line order."""
    csv.field_size_limit(2**31 - 1)
    rows = csv.reader(io.StringIO(text))
    for row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        try:
            if len(cells) < 2 or any(cells[2:]):
                raise ValueError("expected a file name, one comma, then numbers separated by spaces")
            yield cells[0], _parse_groups(cells[1].split(), year)
        except ValueError as error:
            raise UserError(f"{path}, line {rows.line_num}: {error}.") from None


def _parse_groups(fields: list[str], year: int) -> Detections:
    classes = challenge.CLASSES[year]
    groups = np.array([finite(field) for field in fields])
    if len(groups) % 5:
        raise ValueError(f"expected groups of `class xmin ymin xmax ymax`, found {len(groups)} numbers")
    numbers = [whole(field) for field in fields[::5]]
    for number in numbers:
        if not 1 <= number <= len(classes):
            raise ValueError(
                f"class {number} does not exist with challenge={year}, which counts from 1 to {len(classes)}"
            )
    scores = 1 / (1 + np.arange(len(numbers)))
    return Detections(groups.reshape(-1, 5)[:, 1:], np.array(numbers, np.int64) - 1, classes, scores)
