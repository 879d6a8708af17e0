"""False and missed boxes, sorted into the kinds of error that have different cures."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from roaddet.core.boxes import areas, pairwise_iou, share_inside, sides
from roaddet.core.labelled import Detections, Record
from roaddet.metrics.matching import MATCH_IOU, match

KINDS = (
    "merged",
    "split",
    "loose",
    "duplicate",
    "diagonal_swap",
    "wrong_class",
    "left_out_label",
    "background",
    "missed_small",
    "missed",
)

_MOSTLY = 0.7  # of a box, inside another
_NEAR_IOU = 0.1
_LEFT_OUT_IOU = 0.3
_CRACKS_BY_DIRECTION = {"D00", "D10"}
_FLATTEST_DIAGONAL = 2.0  # width to height, or the reverse
_SMALL_SIDE = 1 / 16  # of the picture's longer one; COCO's 32 pixels at 512


class Mistake(NamedTuple):
    """Mending it drops the `false` boxes and finds the `missed` truths. No two mistakes share any."""

    kind: str
    image: int
    false: tuple[int, ...]
    missed: tuple[int, ...]


def find_mistakes(records: Sequence[Record], detections: Sequence[Detections]) -> list[Mistake]:
    """Between them they hold every false box and every missed truth. Both share their classes."""
    return [
        Mistake(kind, image, tuple(map(int, false)), tuple(map(int, missed)))
        for image, pair in enumerate(zip(records, detections, strict=True))
        for kind, false, missed in _Image(*pair).mistakes()
    ]


_Found = Iterator[tuple[str, Sequence[Any], Sequence[Any]]]


class _Image:
    """Each kind takes what it explains from the boxes that the kinds before it have left."""

    def __init__(self, truth: Record, found: Detections) -> None:
        self._truth, self._found = truth, found
        self._claims = match(truth, found)
        self._is_false = self._claims < 0
        self._is_missed = ~np.isin(np.arange(len(truth)), self._claims)
        self._same = found.labels[:, None] == truth.labels
        self._iou = pairwise_iou(found.boxes, truth.boxes)
        self._is_piece = self._same & (share_inside(found.boxes, truth.boxes) >= _MOSTLY)

    def mistakes(self) -> _Found:
        for finder in (self._repeats, self._merges, self._splits, self._confusions, self._near_misses):
            for kind, false, missed in finder():
                self._is_false[list(false)] = self._is_missed[list(missed)] = False
                yield kind, false, missed
        yield from self._false_alarms()
        yield from self._misses()

    def _false_among(self, is_candidate: np.ndarray) -> np.ndarray:
        """Surest first."""
        rows = np.flatnonzero(self._is_false & is_candidate)
        return rows[np.argsort(-self._found.scores[rows], kind="stable")]

    def _repeats(self) -> _Found:
        covers_missed = (self._covers() & self._is_missed).any(axis=1)
        for row in self._false_among((self._same & (self._iou >= MATCH_IOU)).any(axis=1) & ~covers_missed):
            yield "duplicate", [row], []

    def _covers(self) -> np.ndarray:
        return self._same & (share_inside(self._truth.boxes, self._found.boxes).T >= _MOSTLY)

    def _merges(self) -> _Found:
        covers = self._covers()
        for row in np.flatnonzero(covers.sum(axis=1) > 1):
            missed, covered = np.flatnonzero(covers[row] & self._is_missed), self._truth.boxes[covers[row]]
            hull = np.r_[covered[:, :2].min(axis=0), covered[:, 2:].max(axis=0)]
            fits = pairwise_iou(self._found.boxes[[row]], hull[None])[0, 0] >= MATCH_IOU
            if fits and (len(missed) or self._is_false[row]):
                yield "merged", [row] * int(self._is_false[row]), missed.tolist()

    def _splits(self) -> _Found:
        for column in np.flatnonzero(self._is_piece.sum(axis=0) > 1):
            pieces = np.flatnonzero(self._claims == column).tolist()
            for row in self._false_among(self._is_piece[:, column]):
                box, others = self._found.boxes[[row]], self._found.boxes[pieces]
                if (
                    max(share_inside(*pair).max(initial=0) for pair in ((box, others), (others, box)))
                    < _MOSTLY
                ):
                    pieces.append(row)
            if len(pieces) > 1:
                false = [row for row in pieces if self._is_false[row]]
                yield "split", false, [column] * int(self._is_missed[column])

    def _confusions(self) -> _Found:
        overlaps = self._iou * (~self._same & (self._iou >= MATCH_IOU))
        for row in self._false_among(overlaps.any(axis=1)):
            column = int((overlaps[row] * (1 + self._is_missed)).argmax())
            width, height = sides(self._truth.boxes)[column]
            is_diagonal = max(width / height, height / width) <= _FLATTEST_DIAGONAL
            is_swap = {self._found.names[row], self._truth.names[column]} == _CRACKS_BY_DIRECTION
            kind = "diagonal_swap" if is_swap and is_diagonal else "wrong_class"
            yield kind, [row], [column] * int(self._is_missed[column])

    def _near_misses(self) -> _Found:
        overlaps = self._iou * (self._is_piece | (self._same & (self._iou >= _NEAR_IOU)))
        for row in self._false_among(overlaps.any(axis=1)):
            open_overlaps = overlaps[row] * self._is_missed
            if open_overlaps.any():
                yield "loose", [row], [int(open_overlaps.argmax())]
            else:
                yield "duplicate", [row], []

    def _false_alarms(self) -> _Found:
        rows = np.flatnonzero(self._is_false)
        boxes, others = self._found.boxes[rows], np.reshape([box for _, box in self._truth.left_out], (-1, 4))
        is_on = (pairwise_iou(boxes, others) >= _LEFT_OUT_IOU) | (share_inside(boxes, others) >= _MOSTLY)
        for row, is_on_label in zip(rows, np.atleast_1d(is_on.any(axis=1)), strict=True):
            yield "left_out_label" if is_on_label else "background", [row], []

    def _misses(self) -> _Found:
        is_small = areas(self._truth.boxes) < (_SMALL_SIDE * max(self._truth.width, self._truth.height)) ** 2
        for column in np.flatnonzero(self._is_missed):
            yield "missed_small" if is_small[column] else "missed", [], [column]
