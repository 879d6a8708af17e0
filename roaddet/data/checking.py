"""From what a label file says to a record that can be trained on."""

from pathlib import Path

from roaddet.core import boxes as box_math
from roaddet.core.errors import UserError
from roaddet.core.labelled import Annotation, Record
from roaddet.data.dataset import Tally
from roaddet.formats.images import ImageHeader

# YOLO's rounded fractions overhang by a hair, which is not worth a mention.
_NOTABLE_OVERHANG_PIXELS = 0.5


def checked_record(
    annotation: Annotation, name: str, image: Path | None, header: ImageHeader | None, tally: Tally
) -> Record:
    """Boxes upright, inside the picture and with an area. Each change is counted in `tally`."""
    example = annotation.source.name if annotation.source.stem == Path(name).stem else name
    boxes, stated = annotation.boxes, annotation.stated_size
    has_area = box_math.has_area(boxes)
    size = header.upright_size if header else stated
    if size is None:
        raise UserError(f"{annotation.source} gives no size for {name}, and the picture was not found.")
    if header and stated and stated != size:
        if stated == header.stored_size:
            boxes = header.turn_upright(boxes)
            tally.add("images labelled without their EXIF rotation, boxes turned upright", example)
        else:
            tally.add("images of another size than their labels state, boxes taken as written", example)

    clipped = box_math.clip(boxes, *size)
    kept = has_area & box_math.has_area(clipped)
    overhangs = (abs(clipped - boxes) > _NOTABLE_OVERHANG_PIXELS).any(axis=1)
    tally.add("boxes dropped, reversed or without area", example, int((~has_area).sum()))
    tally.add("boxes dropped, outside their image", example, int((has_area & ~kept).sum()))
    tally.add("boxes clipped to their image", example, int((kept & overhangs).sum()))
    return Record(clipped[kept], annotation.labels[kept], annotation.classes, name, image, *size)
