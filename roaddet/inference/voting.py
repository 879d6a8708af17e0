"""Combining the predictions of several classifiers. `probabilities` is (models, images, classes)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from roaddet.core.metadata import Combine

_LEAST_PROBABILITY = 1e-4
# Too little to outweigh a vote, and enough to settle a tie.
_WEIGHT_OF_PROBABILITIES = 0.01
_REDUCTIONS: dict[str, Callable[..., np.ndarray]] = {"min": np.min, "max": np.max, "average": np.mean}


def combine(probabilities: np.ndarray, rule: Combine, stacker: Any = ()) -> np.ndarray:
    """Return (images, classes) shares that add up to 1. `stacker` has weights and a bias for each class."""
    match rule:
        case "majority":
            votes = np.eye(probabilities.shape[2])[probabilities.argmax(axis=2)].sum(axis=0)
            scores = votes + _WEIGHT_OF_PROBABILITIES * probabilities.mean(axis=0)
        case "stacker":
            weights = np.array(stacker)
            logits = stacker_inputs(probabilities) @ weights[:, :-1].T + weights[:, -1]
            scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        case _:
            scores = _REDUCTIONS[rule](probabilities, axis=0) + 1e-12
    return scores / scores.sum(axis=1, keepdims=True)


def stacker_inputs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.hstack(list(probabilities)).clip(min=_LEAST_PROBABILITY))


def fit_stacker(probabilities: np.ndarray, targets: np.ndarray) -> list[list[float]]:
    """Fit a logistic regression. A class without examples is never chosen."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(alpha=10, max_iter=1000).fit(stacker_inputs(probabilities), targets)
    rows = np.zeros((probabilities.shape[2], fitted.coef_.shape[1] + 1))
    rows[:, -1] = np.where(np.isin(np.arange(len(rows)), fitted.classes_), 0, -1e3)
    # Of two classes, it has a row only for the second.
    rows[fitted.classes_[-len(fitted.coef_) :]] = np.column_stack([fitted.coef_, fitted.intercept_])
    return rows.tolist()
