"""detections.jsonl: one JSON object a line for every image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, read_json, read_text
from roaddet.core.labelled import Classification, Detections
from roaddet.formats.values import box_array, class_name, finite_array

# Beside detections.jsonl: where the images are, and which models predicted them.
ORIGIN_FILE = "predict.json"


_SIZE = "width", "height"


def images_root(path: Path) -> Path | None:
    """Return the folder that the names in a file of `predict` start at, if its origin file tells that."""
    origin = read_json(file) if (file := path.with_name(ORIGIN_FILE)).is_file() else None
    if isinstance(origin, dict) and isinstance(origin.get("root"), str):
        return absolute_path(path.parent) / origin["root"]
    return None


class Line[Found: (Detections, Classification)](NamedTuple):
    image: str
    width: int | None  # None for an image that could not be read, and where another program gives none
    height: int | None
    found: Found


def format_line(image: str, size: tuple[int, int] | None, found: dict[str, Any], **frame: float) -> str:
    """Return an image's line, with the fields in `found`. A video's frame also gives `frame` and `time`."""
    width, height = size or (None, None)
    fields = {"image": image, **frame, "width": width, "height": height, **found}
    return json.dumps(fields, ensure_ascii=False) + "\n"


def read[Found: (Detections, Classification)](path: Path, kind: type[Found]) -> Iterator[Line[Found]]:
    """Yield the lines, which must all be about still images, as labels belong to files."""
    # Not splitlines: it also breaks at characters that a JSON string may hold.
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            found = _classification(fields) if "label" in fields else _detections(fields)
            image = str(fields["image"])
            if "frame" in fields:
                raise ValueError(f"{image} is a video, and only still images can be matched with labels")
            width, height = (side if isinstance(side, int) else None for side in map(fields.get, _SIZE))
        except KeyError as error:
            raise UserError(f"{path}, line {line_number}: the field {error} is missing.") from None
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {line_number}: not one whole JSON object ({error.msg}).") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{path}, line {line_number}: {error}.") from None
        if not isinstance(found, kind):
            has, needs = ("a class", "boxes") if kind is Detections else ("boxes", "a class")
            raise UserError(f"{path} has {has} for {image}, where {needs} should be.")
        yield Line(image, width, height, found)


def first_fields(text: str) -> set[str]:
    """Return the names of the fields in the first line."""
    try:
        return set(json.loads(text.lstrip().partition("\n")[0]))
    except (ValueError, TypeError, RecursionError):
        return set()  # `read` says what is wrong


def detection_fields(found: Detections) -> dict[str, Any]:
    return {"boxes": found.boxes.tolist(), "scores": found.scores.tolist(), "labels": found.names}


def classification_fields(found: Classification) -> dict[str, Any]:
    if not found.classes:
        return {"label": None, "score": None}
    probabilities = dict(zip(found.classes, found.probabilities.tolist(), strict=True))
    return {"label": found.label, "score": found.score, "probabilities": probabilities}


def _detections(fields: dict[str, Any]) -> Detections:
    boxes, scores, labels = fields["boxes"], fields["scores"], fields["labels"]
    if not len(boxes) == len(scores) == len(labels):
        raise ValueError("boxes, scores and labels differ in length")
    return Detections.from_names(box_array(boxes), list(map(class_name, labels)), scores=finite_array(scores))


def _classification(fields: dict[str, Any]) -> Classification:
    if fields["label"] is None:
        return Classification((), np.zeros(0))
    probabilities = dict(fields.get("probabilities") or {fields["label"]: fields["score"]})
    return Classification(tuple(map(class_name, probabilities)), finite_array(list(probabilities.values())))
