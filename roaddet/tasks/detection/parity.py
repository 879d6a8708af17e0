"""Whether a converted detector still finds its source's boxes."""

from collections.abc import Iterable

import numpy as np

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections
from roaddet.core.metadata import ModelMetadata
from roaddet.inference.images import ImageSource
from roaddet.inference.nms import nms
from roaddet.inference.parity import SCORE_TOLERANCE, Gaps, Parity, paired_outputs
from roaddet.inference.predictor import detector_input
from roaddet.inference.runtimes.base import Outputs, Runtime

_BOXES_COMPARED = 100
_SAME_BOX_IOU = 0.7
_NOTABLE_SCORE = 0.2


class DetectionParity(Parity):
    good_drift = 0.03

    def model_input(self, image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
        return detector_input(image, metadata)

    def gaps(self, expected: Outputs, actual: Outputs) -> tuple[float, float]:
        """Compare candidates. Those of nearly equal score may change places, or fall off the list."""
        (boxes, scores, labels), (other_boxes, other_scores, other_labels) = expected, actual
        score_gap = float(abs(scores - other_scores).max())
        safe = np.flatnonzero(scores > scores[-1] + 4 * score_gap + 1e-6)[:_BOXES_COMPARED]
        distances = abs(boxes[safe, None] - other_boxes).max(axis=2)
        is_near_in_score = abs(scores[safe, None] - other_scores) <= SCORE_TOLERANCE
        is_partner = (labels[safe, None] == other_labels) & is_near_in_score
        return score_gap, np.where(is_partner, distances, np.inf).min(axis=1).max(initial=0)

    def int8_drift(self, source: Runtime, converted: Runtime, inputs: list[np.ndarray]) -> float:
        """Return the share of either model's confidence in its notable boxes that the other lacks."""
        classes, (height, width) = source.metadata.classes, source.metadata.image_size
        lost, total = 0.0, 1.0  # a few weak boxes are no evidence
        for pair in paired_outputs(source, converted, inputs):
            if not all(np.isfinite(output).all() for output in pair[1]):
                return 1.0
            both = [Detections(boxes, labels, classes, scores) for boxes, scores, labels in pair]
            for candidates in both:
                notable = nms(candidates, width, height, _NOTABLE_SCORE)
                expected, actual = (_best_scores_at(notable, each, width, height) for each in both)
                lost += abs(expected - actual).sum()
                total += notable.scores.sum()
        return lost / total

    def can_show_drift(self, source: Runtime, inputs: Iterable[np.ndarray]) -> bool:
        return any(source(image[None])[1].max() >= _NOTABLE_SCORE for image in inputs)

    def describe(self, gaps: Gaps) -> str:
        return f"{super().describe(gaps)} and boxes by {gaps.box_pixels:.1g} px"


def _best_scores_at(found: Detections, candidates: Detections, width: int, height: int) -> np.ndarray:
    """Return the best score among the candidates that match each box, even those that NMS removed."""
    overlaps = pairwise_iou(found.boxes, candidates.boxes.clip(0, (width, height) * 2))
    is_same = (overlaps >= _SAME_BOX_IOU) & (found.labels[:, None] == candidates.labels)
    return (is_same * candidates.scores).max(axis=1, initial=0)
