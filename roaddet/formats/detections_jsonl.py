"""detections.jsonl: one JSON object a line for every image."""

import json
from collections.abc import Iterator
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.formats.names import class_name
from roaddet.formats.numbers import box_array, finite_array


def format_line(image: str, width: int | None, height: int | None, detections: Detections) -> str:
    """The size is None for an image that could not be read."""
    fields = {
        "image": image,
        "width": width,
        "height": height,
        "boxes": detections.boxes.tolist(),
        "scores": detections.scores.tolist(),
        "labels": detections.names,
    }
    return json.dumps(fields, ensure_ascii=False) + "\n"


def parse(text: str, path: Path) -> Iterator[tuple[str, Detections]]:
    # Not splitlines: it also breaks at characters that a JSON string may hold.
    for line_number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            boxes, scores, labels = fields["boxes"], fields["scores"], fields["labels"]
            if not len(boxes) == len(scores) == len(labels):
                raise ValueError("boxes, scores and labels differ in length")
            detections = Detections.from_names(
                box_array(boxes),
                [class_name(label) for label in labels],
                scores=finite_array(scores),
            )
            image = str(fields["image"])
        except KeyError as error:
            raise UserError(f"{path}, line {line_number}: the field {error} is missing.") from None
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {line_number}: not one whole JSON object ({error.msg}).") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{path}, line {line_number}: {error}.") from None
        yield image, detections
