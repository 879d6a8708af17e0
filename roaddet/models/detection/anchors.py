"""Anchors: their grid, and their fit to boxes. Box sides are (N, 2) widths and heights in input pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.framing import Framing
from roaddet.core.labelled import Record
from roaddet.core.metadata import AnchorShapes

FINEST_LEVEL = 3
LEVEL_COUNT = 5
SIZES_PER_LEVEL = 3

STOCK = AnchorShapes(ratios=((1.0, 1.0), (1.4, 0.7), (0.7, 1.4)), scale=4.0)

_RESTARTS = 10
_MAX_ITERATIONS = 200
# Below 2, anchors are too far apart for their size; 5 is the largest that EfficientDet uses.
_SCALE_RANGE = (2.0, 5.0)
_SMALL_BOX_PERCENTILE = 2


@dataclass(frozen=True)
class AnchorFit:
    """How well each box's best anchor fits it when centred on it."""

    mean_best_iou: float
    coverage: float  # the share of boxes with an IoU of at least 0.5


def anchor_grid(anchors: AnchorShapes, image_size: tuple[int, int]) -> np.ndarray:
    """Return (A, 4) anchors at cell centres, in the heads' order: level, row, column, size, ratio."""
    levels = []
    for level, level_sides in enumerate(_anchor_sides(anchors), start=FINEST_LEVEL):
        stride = 2**level
        rows, columns = (np.arange(stride / 2, side, stride) for side in image_size)
        centres = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 1, 2)
        levels.append(np.concatenate([centres - level_sides / 2, centres + level_sides / 2], axis=-1))
    return np.concatenate(levels).reshape(-1, 4)


def sides_at_input(records: Sequence[Record], framing: Framing) -> np.ndarray:
    return np.concatenate([sides(r.boxes) * framing.largest_scale(r.width, r.height) for r in records])


def fit_anchors(box_sides: np.ndarray, count: int, seed: int = 0) -> AnchorShapes:
    return AnchorShapes(ratios=_fit_ratios(box_sides, count, seed), scale=_fit_scale(box_sides))


def _fit_ratios(box_sides: np.ndarray, count: int, seed: int) -> tuple[tuple[float, float], ...]:
    """Return (width, height) pairs, tallest first, from k-means by IoU on the boxes at unit area."""
    # A unit-area shape is (e^s, e^-s), and the IoU of two falls with the distance of their s alone.
    # Clusters are therefore runs of the sorted values, and a step costs `count` searches, not N IoUs.
    shapes = np.sort(np.log(box_sides[:, 0] / box_sides[:, 1]) / 2)
    rng = np.random.default_rng(seed)
    starts = [np.quantile(shapes, (np.arange(count) + 0.5) / count)]
    low, high = np.quantile(shapes, [0.01, 0.99])
    starts += [np.sort(rng.uniform(low, high, count)) for _ in range(_RESTARTS)]
    centres = max((_cluster(shapes, start) for start in starts), key=lambda c: _mean_shape_iou(shapes, c))
    return tuple((float(f"{np.exp(s):.3g}"), float(f"{np.exp(-s):.3g}")) for s in centres)


def _fit_scale(box_sides: np.ndarray) -> float:
    """Return the scale at which the smallest anchors are as large as the small boxes."""
    small_box = np.percentile(np.sqrt(box_sides.prod(axis=1)), _SMALL_BOX_PERCENTILE)
    return round(float(np.clip(small_box / 2**FINEST_LEVEL, *_SCALE_RANGE)), 1)


def measure_fit(box_sides: np.ndarray, anchors: AnchorShapes) -> AnchorFit:
    widths, heights = box_sides.T
    best = np.zeros(len(box_sides))
    for width, height in _anchor_sides(anchors).reshape(-1, 2):
        intersection = np.minimum(widths, width) * np.minimum(heights, height)
        best = np.maximum(best, intersection / (widths * heights + width * height - intersection))
    return AnchorFit(float(best.mean()), float((best >= 0.5).mean()))


def _anchor_sides(anchors: AnchorShapes) -> np.ndarray:
    """Return (levels, anchors per cell, 2) widths and heights."""
    sizes = anchors.scale * 2 ** (FINEST_LEVEL + np.arange(LEVEL_COUNT * SIZES_PER_LEVEL) / SIZES_PER_LEVEL)
    return (sizes[:, None, None] * np.array(anchors.ratios)).reshape(LEVEL_COUNT, -1, 2)


def _cluster(shapes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    for _ in range(_MAX_ITERATIONS):
        edges = np.r_[0, np.searchsorted(shapes, (centres[1:] + centres[:-1]) / 2), len(shapes)]
        medians = shapes[np.minimum((edges[:-1] + edges[1:]) // 2, len(shapes) - 1)]
        moved = np.sort(np.where(np.diff(edges) > 0, medians, centres))
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres


def _mean_shape_iou(shapes: np.ndarray, centres: np.ndarray) -> float:
    nearest = centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, shapes)]
    intersection = np.exp(-np.abs(shapes - nearest))
    return float((intersection / (2 - intersection)).mean())
