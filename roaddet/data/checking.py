"""From what label files say to records that can be trained on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.errors import UserError
from roaddet.core.labelled import Annotation, Record
from roaddet.data.dataset import in_order
from roaddet.data.load_report import LoadReport
from roaddet.formats.images import ImageHeader

# YOLO's rounded fractions overhang by a hair, which is not worth a mention.
_NOTABLE_OVERHANG_PIXELS = 0.5
# Boxes that pass an edge by less than this share may just be drawn loosely.
_LOOSE_SHARE = 0.05
_SAME_SHAPE_SHARE = 0.02  # by which a resized image's aspect ratio may be rounded


@dataclass(frozen=True)
class Labelled:
    """An image's labels, and its image if that was found."""

    annotation: Annotation
    name: str
    path: Path | None
    header: ImageHeader | None

    @property
    def size(self) -> tuple[int, int]:
        if size := self.header.upright_size if self.header else self.annotation.stated_size:
            return size
        raise UserError(f"{self.annotation.source} gives no size for {self.name}, whose image was not found.")

    @property
    def example(self) -> str:
        """The file that a user would open to see these labels."""
        source = self.annotation.source
        return source.name if source.stem == Path(self.name).stem else self.name


def checked_records(images: Sequence[Labelled], load_report: LoadReport) -> list[Record]:
    """Return records whose boxes are upright, inside the image and with an area.

    Each change is counted in `load_report`.
    """
    sizes, counts = [image.size for image in images], [len(image.annotation) for image in images]
    boxes = np.concatenate([_boxes_on_image(image, load_report) for image in images])
    written = np.concatenate([image.annotation.boxes for image in images])
    has_area = box_math.has_area(written)
    clipped = boxes.clip(0, np.tile(np.repeat(sizes, counts, axis=0), 2))
    kept = has_area & box_math.has_area(clipped)
    overhangs = (abs(clipped - boxes) > _NOTABLE_OVERHANG_PIXELS).any(axis=1)
    is_crowd = _column([image.annotation.is_crowd for image in images], counts, bool)
    overhangs &= ~is_crowd

    owners = np.repeat(np.arange(len(images)), counts)
    for reason, is_meant in (
        ("boxes dropped, reversed or without area", ~has_area),
        ("boxes dropped, outside their image", has_area & ~kept),
        ("boxes clipped to their image", kept & overhangs),
    ):
        for row in np.flatnonzero(is_meant):
            image = images[owners[row]]
            load_report.add(reason, image.example, image=image.path, box=boxes[row].tolist())

    names = [name for image in images for name in image.annotation.names]
    classes = in_order(names)
    label_of = {name: label for label, name in enumerate(classes)}
    crowds = defaultdict(list)
    for row in np.flatnonzero(kept & is_crowd):
        # Not clipped, as a detection that overhangs the image with its crowd is still on it.
        crowds[owners[row]].append((names[row], boxes[row].tolist()))

    kept &= ~is_crowd
    clipped, labels = clipped[kept], np.array([label_of[name] for name in names], np.int64)[kept]
    growth = box_math.areas(boxes[kept]) / box_math.areas(written[kept])
    areas = _column([image.annotation.areas for image in images], counts, float)[kept] * growth
    ends = np.bincount(owners[kept], minlength=len(images)).cumsum().tolist()
    return [
        Record(
            clipped[rows],
            labels[rows],
            classes,
            image.name,
            image.path,
            *sizes[index],
            crowds=tuple(crowds.get(index, ())),
            areas=None if image.annotation.areas is None else areas[rows],
        )
        for index, (image, rows) in enumerate(zip(images, map(slice, [0, *ends], ends), strict=True))
    ]


def _column(parts: Sequence[np.ndarray | None], counts: Sequence[int], dtype: type) -> np.ndarray:
    """Join the images' values for each box, with zeros where a format has none."""
    pairs = zip(parts, counts, strict=True)
    return np.concatenate([np.zeros(count, dtype) if part is None else part for part, count in pairs])


def _boxes_on_image(image: Labelled, load_report: LoadReport) -> np.ndarray:
    """Return its boxes, moved where the labels state another size than the image has."""
    boxes, stated, header = image.annotation.boxes, image.annotation.stated_size, image.header
    if not header or not stated or stated == image.size:
        return boxes
    scaled = boxes * np.tile(np.divide(image.size, stated), 2)
    if stated == header.stored_size:
        if (is_stretched := image.annotation.is_stretched) is not None:
            return np.where(is_stretched[:, None], scaled, boxes)
        if _fit(boxes, stated) or not _fit(boxes, image.size):
            load_report.add(
                "images labelled without their EXIF rotation, boxes turned upright", image.example
            )
            return header.turn_upright(boxes)
    was_resized = _were_drawn_at(stated, image.size, boxes)
    outcome = "scaled to the picture" if was_resized else "taken as written"
    load_report.add(f"images of another size than their labels state, boxes {outcome}", image.example)
    return scaled if was_resized else boxes


def _were_drawn_at(stated: tuple[int, int], actual: tuple[int, int], boxes: np.ndarray) -> bool:
    """Tell an image that was resized after labelling from a wrong stated size, by this image alone."""
    if stated == actual[::-1] or not _fit(boxes, stated):
        return False
    across, down = np.divide(actual, stated)
    return bool(abs(across / down - 1) < _SAME_SHAPE_SHARE or not _fit(boxes, actual))


def _fit(boxes: np.ndarray, size: tuple[int, int]) -> bool:
    return bool((boxes[:, 2:] / (1 + _LOOSE_SHARE) <= size).all())
