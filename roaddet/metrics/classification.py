"""A classifier's scores. `truths` is (N,) labels and `probabilities` is (N, classes)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from roaddet.metrics.intervals import central_95, resample_counts

_ROC_POINTS = 200


def score_classes(truths: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """F1, precision, recall and AUC are means over the classes that have images."""
    counts = confusion(truths, probabilities)
    per_class = _per_class(counts) | {
        "AUC": np.array([_area_under_roc(truths == n, probabilities[:, n]) for n in range(len(classes))])
    }
    hits, errors = counts.diagonal(), int(len(truths) - counts.trace())
    return {
        **{name: _or_none(value) for name, value in _overall(counts).items()},
        "AUC": _or_none(_mean(per_class["AUC"])),
        "images": len(truths),
        "truths": len(truths),
        "errors": errors,
        "per_class": {
            name: {key: _or_none(values[n]) for key, values in per_class.items()}
            | {"truths": int(counts[n].sum()), "found": int(counts[:, n].sum()), "hits": int(hits[n])}
            for n, name in enumerate(classes)
        },
    }


def confusion(truths: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Rows are the true classes, and columns those chosen."""
    size = probabilities.shape[1]
    return np.bincount(truths * size + probabilities.argmax(axis=1), weights, size**2).reshape(size, size)


def class_intervals(truths: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    draws = [confusion(truths, probabilities, w) for part in resample_counts(len(truths)) for w in part.T]
    overall, per_class = list(map(_overall, draws)), list(map(_per_class, draws))
    return {
        **{key: central_95(np.array([each[key] for each in overall])) for key in overall[0]},
        "per_class": {
            name: {key: central_95(np.array([each[key][n] for each in per_class])) for key in per_class[0]}
            for n, name in enumerate(classes)
        },
    }


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return (N, 2) false and true positive rates, thinned out for a chart."""
    points = np.column_stack(metrics.roc_curve(is_positive, scores)[:2])
    return points[np.linspace(0, len(points) - 1, min(len(points), _ROC_POINTS)).round().astype(int)]


def _area_under_roc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    return float(metrics.roc_auc_score(is_positive, scores)) if 0 < is_positive.mean() < 1 else np.nan


def _per_class(counts: np.ndarray) -> dict[str, np.ndarray]:
    hits, found, truths = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
    truths = np.where(truths > 0, truths, np.nan)
    precision = np.where(truths > 0, hits / found.clip(min=1), np.nan)
    return {"F1": 2 * hits / (found + truths), "precision": precision, "recall": hits / truths}


def _overall(counts: np.ndarray) -> dict[str, float]:
    """Work from the counts: for each of a bootstrap's draws, scikit-learn's kappa takes 14 times as long."""
    accuracy, by_chance = (
        counts.trace() / counts.sum(),
        counts.sum(axis=0) @ counts.sum(axis=1) / counts.sum() ** 2,
    )
    kappa = (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan
    return {"accuracy": accuracy, **{key: _mean(v) for key, v in _per_class(counts).items()}, "kappa": kappa}


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
