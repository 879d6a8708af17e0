"""Weighted box fusion (Solovyev et al. 2021), by class name."""

from collections.abc import Sequence

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections
from roaddet.inference.nms import NMS_IOU, nms_indices


def weighted_box_fusion(per_view: Sequence[Detections], classes: Sequence[str]) -> Detections:
    """Boxes of one class gather around the surest box that they overlap, and give one box.

    It is their mean, weighted by score. Its score is the mean over the opinions whose model knows the
    class, in which one that saw nothing there counts as zero.
    """
    voters = np.array(
        [sum(name in detections_of_view.classes for detections_of_view in per_view) for name in classes]
    )
    every = Detections.joined([detections_of_view.with_classes(classes) for detections_of_view in per_view])
    if not len(every):
        return every
    owners = np.repeat(np.arange(len(per_view)), [len(detections_of_view) for detections_of_view in per_view])
    leaders = every.select(nms_indices(every))
    overlaps = pairwise_iou(every.boxes, leaders.boxes) * (every.labels[:, None] == leaders.labels)
    clusters = np.minimum(overlaps, NMS_IOU).argmax(axis=1)  # of equals, the first is the surest

    sums, votes = np.zeros((len(leaders), 4)), np.zeros((len(leaders), len(per_view)))
    np.add.at(sums, clusters, every.boxes * every.scores[:, None])
    np.maximum.at(votes, (clusters, owners), every.scores)
    weights = np.bincount(clusters, every.scores, len(leaders)).clip(min=1e-12)
    scores = votes.sum(axis=1) / voters[leaders.labels]
    return Detections(sums / weights[:, None], leaders.labels, every.classes, scores)
