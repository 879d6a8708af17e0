"""Confidence intervals, from a bootstrap over the images."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from roaddet.metrics.matching import Matches
from roaddet.metrics.support import averaged_rows, count_behind

Interval = tuple[float, float] | None

RESAMPLES = 400
_RESAMPLES_AT_ONCE = 50
_RECALL_LEVELS = np.linspace(0, 1, 101)  # COCO's
_Z_95 = 1.959964


def resample_counts(size: int) -> Iterator[np.ndarray]:
    """Yield (size, resamples) counts of how often each item is drawn, a chunk of the resamples at a time."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = rng.integers(size, size=(_RESAMPLES_AT_ONCE, size))
        yield np.stack([np.bincount(draw, minlength=size) for draw in draws], axis=1).astype(np.float64)


def f1_scores(tp: np.ndarray, found: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Compute F1, precision and recall from counts. They are NaN where there is no target."""
    targets = np.where(targets > 0, targets, np.nan)
    precision = np.where(targets > 0, tp / found.clip(min=1), np.nan)
    return {"F1": 2 * tp / (found + targets), "precision": precision, "recall": tp / targets}


def central_95(values: np.ndarray) -> Interval:
    """Return the central 95% of the finite values."""
    defined = values[np.isfinite(values)]
    return (float(np.quantile(defined, 0.025)), float(np.quantile(defined, 0.975))) if len(defined) else None


def widened(intervals: Mapping[str, Interval], scores: Mapping[str, Any]) -> dict[str, Interval]:
    """Widen the intervals of the scores in `scores` to at least Wilson's for a share of their targets.

    Resampling cannot invent an error: one box that was found would have a recall from 1 to 1.
    Kappa is no share, and is left without an interval where that has no width.
    """
    result: dict[str, Interval] = {}
    for name, interval in intervals.items():
        if interval is None or name == "kappa":
            result[name] = interval if interval and interval[0] < interval[1] else None
        else:
            low, high = _wilson_of_mean(averaged_rows(scores, name), name)
            result[name] = min(low, interval[0]), max(high, interval[1])
    return result


def _wilson_of_mean(rows: Sequence[Mapping[str, Any]], name: str) -> tuple[float, float]:
    """Join the rows' Wilson intervals into that of their mean. On each side, half-widths add in squares."""
    shares = np.array([row[name] for row in rows])
    limits = np.array([_wilson(row[name], count_behind(row, name)) for row in rows])
    down, up = np.linalg.norm(limits - shares[:, None], axis=0) / len(rows)
    return max(0.0, float(shares.mean() - down)), min(1.0, float(shares.mean() + up))


def _wilson(share: float, count: int) -> tuple[float, float]:
    """Return Wilson's interval. scipy.stats is slow to import, and takes only whole numbers of successes."""
    middle = count * share + _Z_95**2 / 2
    reach = _Z_95 * (count * share * (1 - share) + _Z_95**2 / 4) ** 0.5
    return max(0.0, (middle - reach) / (count + _Z_95**2)), min(1.0, (middle + reach) / (count + _Z_95**2))


def all_widened(intervals: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `widened` to the overall intervals and to those under `per_class` and `per_country`."""
    tables = {
        key: {name: widened(row, metrics[key][name]) for name, row in intervals[key].items()}
        for key in ("per_class", "per_country")
        if key in intervals
    }
    return widened({key: value for key, value in intervals.items() if key not in tables}, metrics) | tables


def detection_intervals(
    ranked: Matches | None, counts: np.ndarray, images: Sequence[int]
) -> list[dict[str, Interval]]:
    """Return the intervals of each class and, last, of all. `counts` is from `Matches.counts`."""
    chunks: list[dict[str, np.ndarray]] = []
    curves = [_RankedClass(ranked, label, images) for label in range(counts.shape[1])] if ranked else []
    for weights in resample_counts(len(images)):
        per_class = np.tensordot(counts[images], weights, (0, 0))
        tp, found, targets = np.concatenate([per_class, per_class.sum(axis=0)[None]]).swapaxes(0, 1)
        scores = f1_scores(tp, found, targets)
        if curves:
            each = np.stack([curve.ap50(weights, targets[label]) for label, curve in enumerate(curves)])
            scored = np.isfinite(each).sum(axis=0)
            scores["AP50"] = np.vstack([each, np.nansum(each, axis=0) / np.where(scored, scored, np.nan)])
        chunks.append(scores)
    values = {name: np.hstack([chunk[name] for chunk in chunks]) for name in chunks[0]}
    row_count = counts.shape[1] + 1
    return [{name: central_95(rows[row]) for name, rows in values.items()} for row in range(row_count)]


class _RankedClass:
    """One class's ranked boxes. Only those that are true positives are kept apart; the rest are counted."""

    def __init__(self, matches: Matches, label: int, images: Sequence[int]) -> None:
        rows = np.flatnonzero((matches.labels == label) & np.isin(matches.images, images))
        rows = rows[np.argsort(-matches.scores[rows], kind="stable")]
        is_tp, positions = matches.is_tp[rows], np.searchsorted(images, matches.images[rows])
        self._tp_images = positions[is_tp]
        stretches = is_tp.cumsum() - is_tp
        shape = is_tp.sum() + 1, len(images)
        self._boxes_up_to_tp = csr_array((np.ones(len(rows)), (stretches, positions)), shape)[:-1]

    def ap50(self, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
        tp = weights[self._tp_images].cumsum(axis=0)
        boxes = (self._boxes_up_to_tp @ weights).cumsum(axis=0)
        precision = np.vstack([tp / boxes.clip(min=1), np.zeros(len(targets))])
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        return np.array(
            [
                best[(column / total).searchsorted(_RECALL_LEVELS)].mean() if total > 0 else np.nan
                for best, column, total in zip(best_from_here.T, tp.T, targets, strict=True)
            ]
        )
