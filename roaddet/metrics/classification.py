"""A classifier's scores. `targets` is (N,) labels and `probabilities` is (N, classes)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from roaddet.metrics.intervals import central_95, f1_scores, resample_counts

_ROC_POINTS = 200


def score_classes(targets: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Score a classifier. F1, precision, recall and AUC are means over the classes that have images."""
    counts = confusion(targets, probabilities)
    per_class = _per_class(counts) | {
        "AUC": np.array([_area_under_roc(targets == n, probabilities[:, n]) for n in range(len(classes))])
    }
    tp, errors = counts.diagonal(), int(len(targets) - counts.trace())
    return {
        **{name: _or_none(value) for name, value in _overall(counts).items()},
        "AUC": _or_none(_mean(per_class["AUC"])),
        "images": len(targets),
        "truths": len(targets),
        "errors": errors,
        "per_class": {
            name: {key: _or_none(values[n]) for key, values in per_class.items()}
            | {"truths": int(counts[n].sum()), "found": int(counts[:, n].sum()), "hits": int(tp[n])}
            for n, name in enumerate(classes)
        },
    }


def confusion(
    targets: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the confusion matrix: a row for each true class, and a column for each predicted one."""
    size = probabilities.shape[1]
    return np.bincount(targets * size + probabilities.argmax(axis=1), weights, size**2).reshape(size, size)


def class_intervals(targets: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    draws = [confusion(targets, probabilities, w) for chunk in resample_counts(len(targets)) for w in chunk.T]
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
    return f1_scores(counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1))


def _overall(counts: np.ndarray) -> dict[str, float]:
    """Score a confusion matrix. For each bootstrap draw, scikit-learn's kappa takes 14 times as long."""
    accuracy = counts.trace() / counts.sum()
    by_chance = counts.sum(axis=0) @ counts.sum(axis=1) / counts.sum() ** 2
    kappa = (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan
    return {"accuracy": accuracy, **{key: _mean(v) for key, v in _per_class(counts).items()}, "kappa": kappa}


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
