"""One pass over a data set's images, and what it shows: duplicates, leaks and poor quality."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.parallel import map_ahead
from roaddet.data.images import duplicates, quality

_SAME_PLACE_IOU = 0.9


@dataclass(frozen=True)
class Inspection:
    """The measurements of the readable images, in the order of `records`."""

    records: list[Record]
    fingerprints: np.ndarray
    qualities: list[quality.Quality]
    unreadable: list[str]  # a message for each of the others


def inspect(records: Sequence[Record], on_image: Callable[[], None]) -> Inspection:
    def measure(record: Record) -> tuple[Record, np.ndarray, quality.Quality] | str:
        try:
            pixels = quality.read_for_measuring(record)
        except UserError as error:
            return str(error)
        return record, duplicates.fingerprint(pixels), quality.measure(pixels)

    seen, unreadable = [], []
    for result in map_ahead(measure, records):
        if isinstance(result, str):
            unreadable.append(result)
        else:
            seen.append(result)
        on_image()
    if not seen:
        raise UserError(unreadable[0])
    readable, fingerprints, qualities = zip(*seen, strict=True)
    return Inspection(list(readable), np.stack(fingerprints), list(qualities), unreadable)


def judge_all(inspection: Inspection) -> list[quality.Verdict]:
    usual = quality.typical(inspection.qualities)
    pairs = zip(inspection.records, inspection.qualities, strict=True)
    return list(map_ahead(lambda pair: quality.judge(*pair, usual), pairs))


def boxes_in_one_place(record: Record) -> Iterator[tuple[int, int]]:
    """Yield each box that repeats an earlier one, whatever their classes, and that earlier one."""
    for later in range(1, len(record)):
        overlaps = pairwise_iou(record.boxes[later : later + 1], record.boxes[:later])[0]
        if overlaps.max() >= _SAME_PLACE_IOU:
            yield later, int(overlaps.argmax())
