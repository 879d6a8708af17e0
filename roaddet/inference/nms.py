"""From a model's candidates to an image's detections."""

import cv2
import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.labelled import Detections

LOWEST_SCORE = 0.001
MAX_DETECTIONS = 100
NMS_IOU = 0.5


def nms(candidates: Detections, width: float, height: float, lowest: float = LOWEST_SCORE) -> Detections:
    """The best boxes inside the picture, none of which repeats a better one of its class.

    They are rounded as files store them, so that scoring a file equals scoring the weights.
    """
    scores = candidates.scores.astype(np.float64).round(6)
    sure = np.flatnonzero(scores >= lowest)
    boxes = box_math.clip(candidates.boxes[sure], width, height).round(2)
    valid = Detections(boxes, candidates.labels[sure], candidates.classes, scores[sure])
    valid = valid.select(box_math.has_area(boxes))
    return valid.select(nms_indices(valid)[:MAX_DETECTIONS])


def nms_indices(detections: Detections) -> np.ndarray:
    """The indices that non-maximum suppression within each class keeps, best first."""
    # Each class gets a stretch of the plane to itself, so that one pass serves all.
    boxes = detections.boxes
    corners = boxes[:, :2] + detections.labels[:, None] * (boxes.max(initial=0) + 1)
    rectangles = np.concatenate([corners, box_math.sides(boxes)], axis=1)
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), detections.scores.tolist(), 0, NMS_IOU), np.int64)
