"""The one matcher behind F1, the thresholds and the analysis of errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import pairwise_iou, share_inside
from roaddet.core.labelled import Detections, LabelledBoxes, Record

MATCH_IOU = 0.5


def match(targets: LabelledBoxes, detections: Detections) -> np.ndarray:
    """Return the index of the target that each detection matches, or -1. Both must share their classes.

    In falling score order, each box takes the best-overlapping unmatched target of its class.
    """
    matched = np.full(len(detections), -1)
    if not len(targets) or not len(detections):
        return matched
    overlaps = pairwise_iou(detections.boxes, targets.boxes) * (detections.labels[:, None] == targets.labels)
    contenders = np.flatnonzero(overlaps.max(axis=1) >= MATCH_IOU)
    for index in contenders[np.argsort(-detections.scores[contenders], kind="stable")]:
        best = overlaps[index].argmax()
        if overlaps[index, best] >= MATCH_IOU:
            matched[index] = best
            overlaps[:, best] = 0
    return matched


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
    image_ids = np.arange(len(records))
    return Matches(
        classes=records[0].classes,
        scores=np.concatenate([found.scores for found in detections]),
        labels=np.concatenate([found.labels for found in detections]),
        images=np.repeat(image_ids, [len(found) for found in detections]),
        is_tp=np.concatenate([match(*pair) for pair in zip(records, detections, strict=True)]) >= 0,
        target_labels=np.concatenate([record.labels for record in records]),
        target_images=np.repeat(image_ids, [len(record) for record in records]),
    )
