"""detections.jsonl: one JSON object a line for every image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.formats.names import class_name
from roaddet.formats.numbers import box_array, finite_array

# Beside detections.jsonl: where the images are, and what looked at them.
ORIGIN_FILE = "predict.json"

_SIZE = "width", "height"


class Line(NamedTuple):
    """The size is None for an image that could not be read, and where another program gives none."""

    image: str
    width: int | None
    height: int | None
    detections: Detections
    frame: int | None = None
    time: float | None = None

    def __str__(self) -> str:
        fields = {
            "image": self.image,
            **({} if self.frame is None else {"frame": self.frame, "time": self.time}),
            "width": self.width,
            "height": self.height,
            "boxes": self.detections.boxes.tolist(),
            "scores": self.detections.scores.tolist(),
            "labels": self.detections.names,
        }
        return json.dumps(fields, ensure_ascii=False) + "\n"


def parse(text: str, path: Path) -> Iterator[Line]:
    """Of still images. Labels belong to files, so nothing can be done with the frames of a video."""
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
            if "frame" in fields:
                raise ValueError(f"{image} is a video, and only still images can be matched with labels")
            width, height = (side if isinstance(side, int) else None for side in map(fields.get, _SIZE))
        except KeyError as error:
            raise UserError(f"{path}, line {line_number}: the field {error} is missing.") from None
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {line_number}: not one whole JSON object ({error.msg}).") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{path}, line {line_number}: {error}.") from None
        yield Line(image, width, height, detections)
