"""YOLO text labels: a row `class cx cy w h`, or a class and a polygon, in fractions of the picture."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.core.labelled import Annotation
from roaddet.formats.numbers import finite, whole

NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names")

# Boxes may overhang the picture, but beyond this the numbers are pixels or percentages.
_LARGEST_FRACTION = 2.0


def read(path: Path, names: Sequence[str], width: int, height: int) -> Annotation:
    """Read one file. An id that `names` does not cover is named by its number."""
    boxes, box_names = [], []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        try:
            left, top, right, bottom = _box([finite(field) for field in fields[1:]])
            class_id = whole(fields[0])
        except ValueError as error:
            raise UserError(f"The label file {path} is broken: line {line_number}: {error}.") from None
        boxes.append([left * width, top * height, right * width, bottom * height])
        box_names.append(names[class_id] if 0 <= class_id < len(names) else str(class_id))
    return Annotation.from_names(boxes, box_names, source=path)


def read_names(path: Path) -> list[str]:
    """Class names in id order, from a YAML file's `names` or from a file of one name a line."""
    text = read_text(path)
    if path.suffix not in (".yaml", ".yml"):
        if not text.strip():
            raise UserError(f"{path} is empty. It should name the classes, one a line.")
        return [line.strip() for line in text.splitlines() if line.strip()]
    try:
        # The base loader keeps names such as `no` and `007` as text.
        names = yaml.load(text, yaml.BaseLoader)["names"]
        if isinstance(names, dict):
            names = [names[str(class_id)] for class_id in range(len(names))]
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split()):.200}") from None
    except (KeyError, TypeError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{path} needs `names`: a list of class names, or a mapping from ids 0, 1, 2...")
    return [name.strip() for name in names]


def _box(numbers: list[float]) -> tuple[float, float, float, float]:
    if any(abs(number) > _LARGEST_FRACTION for number in numbers):
        raise ValueError("coordinates must be fractions of the picture from 0 to 1, not pixels")
    if len(numbers) == 4:
        x, y, width, height = numbers
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(numbers) >= 6 and len(numbers) % 2 == 0:
        xs, ys = numbers[::2], numbers[1::2]
        return min(xs), min(ys), max(xs), max(ys)
    raise ValueError(
        f"expected `class cx cy w h` or a polygon, separated by spaces; found {len(numbers) + 1} fields"
    )
