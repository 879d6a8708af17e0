"""Weighted box fusion (Solovyev et al. 2021), by class name."""

from collections.abc import Sequence

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections
from roaddet.inference.nms import NMS_IOU, nms_indices


def weighted_box_fusion(per_view: Sequence[Detections], classes: Sequence[str]) -> Detections:
    """Merge the boxes of one class that overlap the same best box.

    The result is their mean, weighted by score. Its score is the mean over the views whose model knows the
    class, where a view without a box there counts as zero.
    """
    voters = np.array([sum(name in view.classes for view in per_view) for name in classes])
    every = Detections.joined([view.with_classes(classes) for view in per_view])
    if not len(every):
        return every
    owners = np.repeat(np.arange(len(per_view)), [len(view) for view in per_view])
    kept = every.select(nms_indices(every))
    overlaps = pairwise_iou(every.boxes, kept.boxes) * (every.labels[:, None] == kept.labels)
    clusters = np.minimum(overlaps, NMS_IOU).argmax(axis=1)  # of equals, the first is the best

    sums, votes = np.zeros((len(kept), 4)), np.zeros((len(kept), len(per_view)))
    np.add.at(sums, clusters, every.boxes * every.scores[:, None])
    np.maximum.at(votes, (clusters, owners), every.scores)
    weights = np.bincount(clusters, every.scores, len(kept)).clip(min=1e-12)
    scores = votes.sum(axis=1) / voters[kept.labels]
    return Detections(sums / weights[:, None], kept.labels, every.classes, scores)
