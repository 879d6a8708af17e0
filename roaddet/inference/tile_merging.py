"""Merging the boxes that overlapping tiles give for the same damage."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections

_LEAST_SHARED = 0.5  # of two boxes' extent within the tiles' overlap
# A confident box must not grow by a far weaker one.
_LEAST_SCORE_RATIO = 0.3


def merge_tiles(per_tile: Sequence[Detections], windows: np.ndarray) -> Detections:
    """Merge boxes that continue each other across tiles into their hull, with the best of their scores.

    `per_tile` are the detections of tiles with these (T, 4) windows, in the whole image's pixels.
    """
    starts = np.cumsum([0, *map(len, per_tile)])
    links = [np.zeros((0, 2), np.int64)]
    for first, second, axis in _neighbours(windows):
        zone = np.r_[windows[second, :2], windows[first, 2:]]
        links.append(_links(per_tile[first], per_tile[second], zone, axis) + starts[[first, second]])
    every, (rows, columns) = Detections.joined(per_tile), np.concatenate(links).T
    if not len(rows):
        return every
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(every),) * 2)
    count, groups = connected_components(graph, directed=False)
    near, far = np.full((count, 2), np.inf), np.zeros((count, 2))
    scores, labels = np.zeros(count), np.zeros(count, np.int64)
    np.minimum.at(near, groups, every.boxes[:, :2])
    np.maximum.at(far, groups, every.boxes[:, 2:])
    np.maximum.at(scores, groups, every.scores)
    labels[groups] = every.labels
    return Detections(np.hstack([near, far]), labels, every.classes, scores)


def _neighbours(windows: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Pair each tile of a grid with the next in its row (axis 0) and in its column (axis 1)."""
    per_row = int((windows[:, 1] == windows[0, 1]).sum())
    for tile in range(len(windows)):
        if (tile + 1) % per_row:
            yield tile, tile + 1, 0
        if tile + per_row < len(windows):
            yield tile, tile + per_row, 1


def _links(first: Detections, second: Detections, zone: np.ndarray, axis: int) -> np.ndarray:
    """Return the (N, 2) indices of boxes that best continue each other through the shared `zone`."""
    if not len(first) or not len(second):
        return np.zeros((0, 2), np.int64)
    seen = [found.boxes.clip(np.tile(zone[:2], 2), np.tile(zone[2:], 2)) for found in (first, second)]
    a, b = seen[0][:, None], seen[1][None]
    shared = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    spanned = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    # Both reach equally far through the zone. Sideways, the boxes of a slanting crack share only as much
    # as it drifts within the zone.
    drifts = [
        _length(inside, 1 - axis) * _length(inside, axis) / _length(found.boxes, axis)
        for inside, found in zip(seen, (first, second), strict=True)
    ]
    weaker = np.minimum.outer(first.scores, second.scores)
    may_link = (
        (first.labels[:, None] == second.labels)
        & (shared[..., axis] > _LEAST_SHARED * spanned[..., axis])
        & (shared[..., 1 - axis] > _LEAST_SHARED * np.minimum.outer(*drifts))
        & (weaker >= _LEAST_SCORE_RATIO * np.maximum.outer(first.scores, second.scores))
    )
    affinity = may_link * weaker * pairwise_iou(*seen)
    rows, columns = np.arange(len(first)), affinity.argmax(axis=1)
    is_mutual = (affinity.argmax(axis=0)[columns] == rows) & (affinity[rows, columns] > 0)
    return np.column_stack([rows, columns])[is_mutual]


def _length(boxes: np.ndarray, axis: int) -> np.ndarray:
    return boxes[:, axis + 2] - boxes[:, axis]
