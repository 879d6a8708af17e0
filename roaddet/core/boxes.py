"""Box arithmetic. A box is float (xmin, ymin, xmax, ymax) in pixels."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """Return the (N, 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    both = sides(boxes)
    return both[..., 0] * both[..., 1]


def has_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, (width, height, width, height))


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of boxes that broadcast, which is 0 where a box has no area."""
    intersection = _intersections(first, second)
    return intersection / np.maximum(areas(first) + areas(second) - intersection, 1e-12)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) intersection over union."""
    return paired_iou(first[:, None], second)


def share_inside(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) share of each of the first boxes that lies in each of the second."""
    return _intersections(first[:, None], second) / np.maximum(areas(first), 1e-12)[:, None]


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    widths = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    heights = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(widths, 0) * np.maximum(heights, 0)


def transform(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the upright hull of each box's corners under a 2 x 3 affine matrix."""
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
