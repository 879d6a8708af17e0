"""The one matcher behind F1, the thresholds and the analysis of errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import areas, share_inside
from roaddet.core.labelled import Detections, LabelledBoxes, Record

MATCH_IOU = 0.5


def match(targets: LabelledBoxes, detections: Detections) -> np.ndarray:
    """Return the index of the target that each detection matches, or -1. Both must share their classes.

    In falling score order, each box takes the best-overlapping unmatched target of its class.
    """
    return _match(targets.boxes, targets.labels, detections, detections.labels)


def _match(
    target_boxes: np.ndarray, target_keys: np.ndarray, detections: Detections, keys: np.ndarray
) -> np.ndarray:
    """Match detections to the targets with the same key, which stands for a class or for one in an image."""
    matched = np.full(len(detections), -1)
    if not len(target_keys) or not len(detections):
        return matched
    by_key = target_keys.argsort(kind="stable")
    counts = np.bincount(target_keys, minlength=keys.max() + 1)
    firsts, counts = (counts.cumsum() - counts)[keys], counts[keys]
    pairs, rows = [], np.arange(len(keys))
    # Each round pairs every detection with its next target, so crowded images never hold all pairs at once.
    for turn in range(max(1, counts.max())):
        rows = rows[counts[rows] > turn]
        columns = by_key[firsts[rows] + turn]
        overlaps = _paired_iou(detections.boxes[rows], target_boxes[columns])
        is_close = overlaps >= MATCH_IOU
        pairs.append((rows[is_close], columns[is_close], overlaps[is_close]))
    rows, columns, overlaps = map(np.concatenate, zip(*pairs, strict=True))
    order, taken = np.lexsort((-overlaps, rows, -detections.scores[rows])), set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if matched[row] < 0 and column not in taken:
            matched[row] = column
            taken.add(column)
    return matched


def _paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the diagonal of `pairwise_iou`."""
    overlap = np.maximum(np.minimum(first, second)[:, 2:] - np.maximum(first, second)[:, :2], 0)
    intersection = overlap[:, 0] * overlap[:, 1]
    return intersection / np.maximum(areas(first) + areas(second) - intersection, 1e-12)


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
        np.add.at(counts[..., 0], (self.images, self.labels), self.is_tp)
        np.add.at(counts[..., 1], (self.images, self.labels), 1)
        np.add.at(counts[..., 2], (self.target_images, self.target_labels), 1)
        return counts


def match_all(records: Sequence[Record], detections: Sequence[Detections]) -> Matches:
    detections = [without_crowd_matches(*pair) for pair in zip(records, detections, strict=True)]
    classes, every, image_ids = records[0].classes, Detections.joined(detections), np.arange(len(records))
    images = np.repeat(image_ids, [len(found) for found in detections])
    target_images = np.repeat(image_ids, [len(record) for record in records])
    target_labels = np.concatenate([record.labels for record in records])
    target_boxes = np.concatenate([record.boxes for record in records])
    target_keys, keys = target_images * len(classes) + target_labels, images * len(classes) + every.labels
    is_tp = _match(target_boxes, target_keys, every, keys) >= 0
    return Matches(classes, every.scores, every.labels, images, is_tp, target_labels, target_images)
