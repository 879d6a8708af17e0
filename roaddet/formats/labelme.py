"""LabelMe JSON: a file for each image, with shapes of any kind."""

import math
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

from roaddet.core.errors import UserError
from roaddet.core.files import MAX_IMAGE_LABEL_BYTES, read_json
from roaddet.core.labelled import Annotation
from roaddet.formats.shapes import hull
from roaddet.formats.values import class_name, finite, stated_size


def is_labels(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(path: Path) -> Annotation:
    """Read one file. Shapes of one label that share a `group_id` are parts of one object."""
    document = read_json(path, MAX_IMAGE_LABEL_BYTES)
    if not is_labels(document) or not isinstance(document["shapes"], list):
        raise UserError(f"{path} is not a LabelMe file: it has no list of `shapes`.")
    corners: dict[tuple[str, object], list[float]] = defaultdict(list)
    for position, shape in enumerate(document["shapes"], start=1):
        try:
            name, group = class_name(shape["label"]), shape.get("group_id")
            corners[name, (position,) if group is None else group] += _box(shape)
        except (KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "it needs a label and a list of [x, y] points"
            raise UserError(f"The label file {path} is broken: shape {position}: {cause}.") from None
    return Annotation.from_names(
        [hull(numbers) for numbers in corners.values()],
        [name for name, _ in corners],
        source=path,
        file_name=str(document.get("imagePath") or "").replace("\\", "/") or None,
        stated_size=stated_size(document.get("imageWidth"), document.get("imageHeight")),
    )


def _box(shape: dict[str, Any]) -> list[float]:
    numbers = [finite(value) for value in chain.from_iterable(shape["points"])]
    if shape.get("shape_type") != "circle":
        return hull(numbers)
    if len(numbers) != 4:
        raise ValueError("a circle needs its centre and one point on it")
    x, y, radius = numbers[0], numbers[1], math.dist(numbers[:2], numbers[2:])
    return [x - radius, y - radius, x + radius, y + radius]
