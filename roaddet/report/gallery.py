"""Examples of each kind of error: a close-up, over which the page draws the boxes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import areas, pairwise_iou
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.parallel import map_ahead
from roaddet.core.resizing import rescale
from roaddet.formats.images import read_image
from roaddet.metrics.analysis import Analysis
from roaddet.metrics.mistakes import KINDS, Mistake
from roaddet.report.pages import as_jpeg_source

_EXAMPLES = 8
_SIDE = 320
_MARGIN = 1.4
_NARROWEST_VIEW = 0.2  # of the image's longer side
_MOST_OTHER_BOXES = 4
_TOUCHING_IOU = 0.02


@dataclass(frozen=True)
class Example:
    name: str
    view: list[float]  # left, top, width and height in the image's pixels
    close_up: str | None  # of `view`, for an <image> tag
    boxes: list[tuple[str, str, list[float]]]  # CSS classes, caption and corners


def galleries(analysis: Analysis) -> dict[str, list[Example]]:
    """Choose the best-scoring false boxes or largest misses of each kind, no two from one image."""

    def weight(mistake: Mistake) -> float:
        if mistake.false:
            return analysis.kept[mistake.image].scores[mistake.false[0]]
        record = analysis.records[mistake.image]
        return areas(record.boxes)[mistake.missed[0]] / (record.width * record.height)

    by_kind: dict[str, dict[int, Mistake]] = {kind: {} for kind in KINDS}
    for mistake in sorted(analysis.mistakes, key=weight, reverse=True):
        if len(by_kind[mistake.kind]) < _EXAMPLES:
            by_kind[mistake.kind].setdefault(mistake.image, mistake)
    return {
        kind: list(map_ahead(lambda mistake: _example(analysis, mistake), chosen.values()))
        for kind, chosen in by_kind.items()
    }


def _example(analysis: Analysis, mistake: Mistake) -> Example:
    record, found = analysis.records[mistake.image], analysis.kept[mistake.image]
    own = np.vstack([found.boxes[list(mistake.false)], record.boxes[list(mistake.missed)]])

    def involved(boxes: np.ndarray, first: Sequence[int] = ()) -> list[int]:
        overlaps = pairwise_iou(boxes, own).max(axis=1)
        count = min(_MOST_OTHER_BOXES, (overlaps > _TOUCHING_IOU).sum())
        nearest = np.argsort(-overlaps, kind="stable")[:count]
        return list(dict.fromkeys([*first, *nearest.tolist()]))

    def css_classes(name: str, index: int, in_error: Sequence[int]) -> str:
        return f"{name} aside" if in_error and index not in in_error else name

    left_out = np.reshape([box for _, box in record.left_out], (-1, 4))
    boxes = [
        (css_classes("truth", i, mistake.missed), record.names[i], record.boxes[i].tolist())
        for i in involved(record.boxes, mistake.missed)
    ]
    boxes += [("left-out", record.left_out[i][0], left_out[i].tolist()) for i in involved(left_out)]
    for i in involved(found.boxes, mistake.false):
        caption = f"{found.names[i]} {found.scores[i]:.2f}" if analysis.ranked else found.names[i]
        boxes.append((css_classes("found", i, mistake.false), caption, found.boxes[i].tolist()))
    view = _view_around(np.array([box for *_, box in boxes]), record)
    return Example(record.name, view, _close_up(record, view), boxes)


def _view_around(boxes: np.ndarray, record: Record) -> list[float]:
    size = np.array([record.width, record.height])
    near, far = boxes[:, :2].min(axis=0).clip(0, size), boxes[:, 2:].max(axis=0).clip(0, size)
    sides = np.minimum(size, max(_MARGIN * (far - near).max(), _NARROWEST_VIEW * size.max()))
    return [*((near + far - sides) / 2).clip(0, size - sides).tolist(), *sides.tolist()]


def _close_up(record: Record, view: Sequence[float]) -> str | None:
    with suppress(UserError):  # the boxes alone still show the error
        if record.path:
            pixels = read_image(record.path, least_scale=_SIDE / max(view[2:]))
            left, top, width, height = (round(value * pixels.shape[1] / record.width) for value in view)
            crop = pixels[top : top + height + 1, left : left + width + 1]
            return as_jpeg_source(rescale(crop, min(1, _SIDE / max(crop.shape)))[0])
    return None
