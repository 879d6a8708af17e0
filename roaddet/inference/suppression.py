"""From a model's candidates to an image's detections."""

import cv2
import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.labelled import Detections

LOWEST_SCORE = 0.001
MAX_DETECTIONS = 100
NMS_IOU = 0.5


def suppress(candidates: Detections, width: int, height: int) -> Detections:
    """The best boxes inside the picture, none of which repeats a better one of its class.

    They are rounded as files store them, so that scoring a file equals scoring the weights.
    """
    boxes = box_math.clip(candidates.boxes, width, height).round(2)
    scores = candidates.scores.astype(np.float64).round(6)
    valid = np.flatnonzero((scores >= LOWEST_SCORE) & box_math.has_area(boxes))
    boxes, scores, labels = boxes[valid], scores[valid], candidates.labels[valid]

    # Each class gets a stretch of the plane to itself, so that one pass serves all.
    corners = boxes[:, :2] + labels[:, None] * (max(width, height) + 1)
    rectangles = np.concatenate([corners, box_math.sides(boxes)], axis=1)
    kept = np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, NMS_IOU), np.int64)[
        :MAX_DETECTIONS
    ]
    return Detections(boxes[kept], labels[kept], candidates.classes, scores[kept])
