"""The one matcher behind F1, the thresholds and the analysis of errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import paired_iou, share_inside
from roaddet.core.labelled import Detections, LabelledBoxes, Record

MATCH_IOU = 0.5


def match(targets: LabelledBoxes, detections: Detections) -> np.ndarray:
    """Return the index of the target that each detection matches, or -1. Both must share their classes.

    In falling score order, each box takes the best-overlapping unmatched target of its class.
    """
    return match_by_key(targets.boxes, targets.labels, detections, detections.labels)


def match_by_key(
    target_boxes: np.ndarray, target_keys: np.ndarray, detections: Detections, keys: np.ndarray
) -> np.ndarray:
    """Match detections to the targets with the same key, which stands for a class or for one in an image."""
    matched = np.full(len(detections), -1)
    if not len(target_keys) or not len(detections):
        return matched
    rows, columns, overlaps = _close_pairs(detections.boxes, keys, target_boxes, target_keys)
    order = np.lexsort((-overlaps, rows, -detections.scores[rows]))
    finders: dict[int, int] = {}
    last = -1  # the detection that was matched last, whose other pairs follow at once
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row != last and column not in finders:
            finders[column] = last = row
    matched[list(finders.values())] = list(finders)
    return matched


def _close_pairs(
    boxes: np.ndarray, keys: np.ndarray, targets: np.ndarray, target_keys: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the box, the target and the IoU of each pair that shares a key and reaches `MATCH_IOU`."""
    by_key = target_keys.argsort(kind="stable")
    counts = np.bincount(target_keys, minlength=keys.max(initial=0) + 1)
    firsts, counts = (counts.cumsum() - counts)[keys], counts[keys]
    pairs, rows = [], np.arange(len(keys))
    # Each turn pairs every box with its next target, so crowded images never hold all their pairs at once.
    for turn in range(counts.max(initial=1)):
        rows = rows[counts[rows] > turn]
        columns = by_key[firsts[rows] + turn]
        overlaps = paired_iou(boxes.take(rows, axis=0), targets.take(columns, axis=0))
        is_close = overlaps >= MATCH_IOU
        pairs.append((rows[is_close], columns[is_close], overlaps[is_close]))
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def keys_of(images: Sequence[LabelledBoxes]) -> np.ndarray:
    """Return a key for each box of these images: its flat index into an (images, classes) array."""
    firsts = np.arange(len(images)) * len(images[0].classes)
    return np.concatenate([each.labels for each in images]) + firsts.repeat([len(each) for each in images])


def without_crowd_matches(record: Record, detections: Detections) -> Detections:
    """Drop the boxes that match no target and lie at least half in a crowd region of their class."""
    if not record.crowds or not len(detections):
        return detections
    names, regions = map(np.array, zip(*record.crowds, strict=True))
    is_inside = share_inside(detections.boxes, regions) >= MATCH_IOU
    in_crowd = (is_inside & (np.array(detections.names)[:, None] == names)).any(axis=1)
    return detections.select(~in_crowd | (match(record, detections) >= 0))


@dataclass(frozen=True)
class Matches:
    """The detections and targets of many images, as columns.

    A box's match depends only on higher-scoring boxes of its class, so these hold under any thresholds.
    """

    classes: tuple[str, ...]
    scores: np.ndarray
    labels: np.ndarray
    images: np.ndarray
    is_tp: np.ndarray  # whether each detection is a true positive
    target_labels: np.ndarray
    target_images: np.ndarray

    def counts(self, image_count: int) -> np.ndarray:
        """Count true positives, detections and targets, as (images, classes, 3)."""
        counts = np.zeros((image_count, len(self.classes), 3), np.int64)
        np.add.at(counts[..., 0], (self.images[self.is_tp], self.labels[self.is_tp]), 1)
        np.add.at(counts[..., 1], (self.images, self.labels), 1)
        np.add.at(counts[..., 2], (self.target_images, self.target_labels), 1)
        return counts


def match_all(records: Sequence[Record], detections: Sequence[Detections]) -> Matches:
    detections = [without_crowd_matches(*pair) for pair in zip(records, detections, strict=True)]
    classes, every = records[0].classes, Detections.joined(detections)
    keys, target_keys = keys_of(detections), keys_of(records)
    is_tp = match_by_key(np.concatenate([record.boxes for record in records]), target_keys, every, keys) >= 0
    target_images, target_labels = np.divmod(target_keys, len(classes))
    return Matches(
        classes, every.scores, every.labels, keys // len(classes), is_tp, target_labels, target_images
    )
