"""The one matcher behind F1, the thresholds and the analysis of errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import pairwise_iou, share_inside
from roaddet.core.labelled import Detections, LabelledBoxes, Record

MATCH_IOU = 0.5


def match(truth: LabelledBoxes, detections: Detections) -> np.ndarray:
    """For each detection, the index of the truth that it claims, or -1. Both must share their classes.

    In falling score order, each box claims the best-overlapping unclaimed truth of its class.
    """
    claims = np.full(len(detections), -1)
    if not len(truth) or not len(detections):
        return claims
    overlaps = pairwise_iou(detections.boxes, truth.boxes) * (detections.labels[:, None] == truth.labels)
    contenders = np.flatnonzero(overlaps.max(axis=1) >= MATCH_IOU)
    for index in contenders[np.argsort(-detections.scores[contenders], kind="stable")]:
        best = overlaps[index].argmax()
        if overlaps[index, best] >= MATCH_IOU:
            claims[index] = best
            overlaps[:, best] = 0
    return claims


def without_crowd_matches(truth: Record, detections: Detections) -> Detections:
    """Drop the boxes that claim no truth and lie at least half in a crowd region of their class."""
    if not truth.crowds or not len(detections):
        return detections
    names, regions = map(np.array, zip(*truth.crowds, strict=True))
    is_inside = share_inside(detections.boxes, regions) >= MATCH_IOU
    in_crowd = (is_inside & (np.array(detections.names)[:, None] == names)).any(axis=1)
    return detections.select(~in_crowd | (match(truth, detections) >= 0))


@dataclass(frozen=True)
class Matches:
    """The detections and truths of many images, as columns.

    A box's claim depends only on surer boxes of its class, so these hold under any thresholds.
    """

    classes: tuple[str, ...]
    scores: np.ndarray
    labels: np.ndarray
    images: np.ndarray
    hits: np.ndarray
    truth_labels: np.ndarray
    truth_images: np.ndarray

    def counts(self, image_count: int) -> np.ndarray:
        """(images, classes, 3): hits, boxes found and true boxes."""
        counts = np.zeros((image_count, len(self.classes), 3), np.int64)
        np.add.at(counts[..., 0], (self.images, self.labels), self.hits)
        np.add.at(counts[..., 1], (self.images, self.labels), 1)
        np.add.at(counts[..., 2], (self.truth_images, self.truth_labels), 1)
        return counts


def match_all(truths: Sequence[Record], detections: Sequence[Detections]) -> Matches:
    detections = [without_crowd_matches(*pair) for pair in zip(truths, detections, strict=True)]
    image_ids = np.arange(len(truths))
    return Matches(
        classes=truths[0].classes,
        scores=np.concatenate([found.scores for found in detections]),
        labels=np.concatenate([found.labels for found in detections]),
        images=np.repeat(image_ids, [len(found) for found in detections]),
        hits=np.concatenate([match(*pair) for pair in zip(truths, detections, strict=True)]) >= 0,
        truth_labels=np.concatenate([truth.labels for truth in truths]),
        truth_images=np.repeat(image_ids, [len(truth) for truth in truths]),
    )
