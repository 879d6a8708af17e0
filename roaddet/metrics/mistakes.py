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
_SMALL_SIDE = 1 / 16  # of the image's longer one; COCO's 32 pixels at 512


class Mistake(NamedTuple):
    """One error, with its false positives and missed targets. No two errors share any of them."""

    kind: str
    image: int
    false: tuple[int, ...]
    missed: tuple[int, ...]


def find_mistakes(records: Sequence[Record], detections: Sequence[Detections]) -> list[Mistake]:
    """Assign every false positive and missed target to one error. Both arguments share their classes."""
    return [
        Mistake(kind, image, tuple(map(int, false)), tuple(map(int, missed)))
        for image, pair in enumerate(zip(records, detections, strict=True))
        for kind, false, missed in _ImageErrors(*pair).mistakes()
    ]


_Errors = Iterator[tuple[str, Sequence[Any], Sequence[Any]]]


class _ImageErrors:
    """The errors of one image. Each kind takes what it explains from what the kinds before it left."""

    def __init__(self, record: Record, found: Detections) -> None:
        self._record, self._found = record, found
        self._matched = match(record, found)
        self._is_false = self._matched < 0
        self._is_missed = ~np.isin(np.arange(len(record)), self._matched)
        self._same = found.labels[:, None] == record.labels
        self._iou = pairwise_iou(found.boxes, record.boxes)
        self._is_piece = self._same & (share_inside(found.boxes, record.boxes) >= _MOSTLY)

    def mistakes(self) -> _Errors:
        for finder in (self._repeats, self._merges, self._splits, self._confusions, self._near_misses):
            for kind, false, missed in finder():
                self._is_false[list(false)] = self._is_missed[list(missed)] = False
                yield kind, false, missed
        yield from self._false_alarms()
        yield from self._misses()

    def _false_among(self, is_candidate: np.ndarray) -> np.ndarray:
        """Return the false positives among the candidates, highest score first."""
        rows = np.flatnonzero(self._is_false & is_candidate)
        return rows[np.argsort(-self._found.scores[rows], kind="stable")]

    def _repeats(self) -> _Errors:
        covers_missed = (self._covers() & self._is_missed).any(axis=1)
        for row in self._false_among((self._same & (self._iou >= MATCH_IOU)).any(axis=1) & ~covers_missed):
            yield "duplicate", [row], []

    def _covers(self) -> np.ndarray:
        return self._same & (share_inside(self._record.boxes, self._found.boxes).T >= _MOSTLY)

    def _merges(self) -> _Errors:
        covers = self._covers()
        for row in np.flatnonzero(covers.sum(axis=1) > 1):
            missed, covered = np.flatnonzero(covers[row] & self._is_missed), self._record.boxes[covers[row]]
            hull = np.r_[covered[:, :2].min(axis=0), covered[:, 2:].max(axis=0)]
            fits = pairwise_iou(self._found.boxes[[row]], hull[None])[0, 0] >= MATCH_IOU
            if fits and (len(missed) or self._is_false[row]):
                yield "merged", [row] if self._is_false[row] else [], missed.tolist()

    def _splits(self) -> _Errors:
        for column in np.flatnonzero(self._is_piece.sum(axis=0) > 1):
            pieces = np.flatnonzero(self._matched == column).tolist()
            for row in self._false_among(self._is_piece[:, column]):
                box, others = self._found.boxes[[row]], self._found.boxes[pieces]
                nested = max(share_inside(*pair).max(initial=0) for pair in ((box, others), (others, box)))
                if nested < _MOSTLY:
                    pieces.append(row)
            if len(pieces) > 1:
                false = [row for row in pieces if self._is_false[row]]
                yield "split", false, [column] if self._is_missed[column] else []

    def _confusions(self) -> _Errors:
        overlaps = self._iou * (~self._same & (self._iou >= MATCH_IOU))
        for row in self._false_among(overlaps.any(axis=1)):
            column = int((overlaps[row] * (1 + self._is_missed)).argmax())
            width, height = sides(self._record.boxes)[column]
            is_diagonal = max(width / height, height / width) <= _FLATTEST_DIAGONAL
            is_swap = {self._found.names[row], self._record.names[column]} == _CRACKS_BY_DIRECTION
            kind = "diagonal_swap" if is_swap and is_diagonal else "wrong_class"
            yield kind, [row], [column] if self._is_missed[column] else []

    def _near_misses(self) -> _Errors:
        overlaps = self._iou * (self._is_piece | (self._same & (self._iou >= _NEAR_IOU)))
        for row in self._false_among(overlaps.any(axis=1)):
            open_overlaps = overlaps[row] * self._is_missed
            if open_overlaps.any():
                yield "loose", [row], [int(open_overlaps.argmax())]
            else:
                yield "duplicate", [row], []

    def _false_alarms(self) -> _Errors:
        rows = np.flatnonzero(self._is_false)
        boxes = self._found.boxes[rows]
        others = np.reshape([box for _, box in self._record.left_out], (-1, 4))
        is_on = (pairwise_iou(boxes, others) >= _LEFT_OUT_IOU) | (share_inside(boxes, others) >= _MOSTLY)
        for row, is_on_label in zip(rows, np.atleast_1d(is_on.any(axis=1)), strict=True):
            yield "left_out_label" if is_on_label else "background", [row], []

    def _misses(self) -> _Errors:
        record = self._record
        is_small = areas(record.boxes) < (_SMALL_SIDE * max(record.width, record.height)) ** 2
        for column in np.flatnonzero(self._is_missed):
            yield "missed_small" if is_small[column] else "missed", [], [column]
