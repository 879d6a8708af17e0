"""From a model's candidates to an image's detections."""

import cv2
import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.labelled import Detections

LOWEST_SCORE = 0.001
MAX_DETECTIONS = 100
NMS_IOU = 0.5


def nms(candidates: Detections, width: float, height: float, lowest: float = LOWEST_SCORE) -> Detections:
    """Clip the candidates to the image, and keep the best that survive NMS within their class.

    They are rounded as files store them, so that scoring a file equals scoring the weights.
    """
    scores = candidates.scores.astype(np.float64).round(6)
    kept = np.flatnonzero(scores >= lowest)
    boxes = box_math.clip(candidates.boxes[kept], width, height).round(2)
    valid = Detections(boxes, candidates.labels[kept], candidates.classes, scores[kept])
    valid = valid.select(box_math.has_area(boxes))
    return valid.select(nms_indices(valid)[:MAX_DETECTIONS])


def nms_indices(detections: Detections) -> np.ndarray:
    """Return the indices that non-maximum suppression within each class keeps, best first."""
    # Each class gets a stretch of the plane to itself, so that one pass serves all.
    boxes = detections.boxes
    corners = boxes[:, :2] + detections.labels[:, None] * (boxes.max(initial=0) + 1)
    rectangles = np.concatenate([corners, box_math.sides(boxes)], axis=1)
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), detections.scores.tolist(), 0, NMS_IOU), np.int64)
