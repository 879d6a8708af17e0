"""One answer from several classifiers. `member_probabilities` is (models, images, classes) probabilities."""

from typing import Any

import numpy as np

from roaddet.core.metadata import Combine

_LEAST_PROBABILITY = 1e-4
# Too little to outweigh a vote, and enough to settle a tie.
_WEIGHT_OF_PROBABILITIES = 0.01


def combine(member_probabilities: np.ndarray, rule: Combine, stacker: Any = ()) -> np.ndarray:
    """(images, classes) shares that add up to 1. `stacker` has weights and a bias for each class."""
    match rule:
        case "majority":
            votes = np.eye(member_probabilities.shape[2])[member_probabilities.argmax(axis=2)].sum(axis=0)
            merits = votes + _WEIGHT_OF_PROBABILITIES * member_probabilities.mean(axis=0)
        case "stacker":
            weights = np.array(stacker)
            logits = stacker_inputs(member_probabilities) @ weights[:, :-1].T + weights[:, -1]
            merits = np.exp(logits - logits.max(axis=1, keepdims=True))
        case _:
            merits = {"min": np.min, "max": np.max, "average": np.mean}[rule](
                member_probabilities, axis=0
            ) + 1e-12  # type: ignore[operator]
    return merits / merits.sum(axis=1, keepdims=True)


def stacker_inputs(member_probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.hstack(list(member_probabilities)).clip(min=_LEAST_PROBABILITY))


def fit_stacker(member_probabilities: np.ndarray, truths: np.ndarray) -> list[list[float]]:
    """Logistic regression. A class without examples is never chosen."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=0.1, max_iter=1000).fit(stacker_inputs(member_probabilities), truths)
    rows = np.zeros((member_probabilities.shape[2], fitted.coef_.shape[1] + 1))
    rows[:, -1] = np.where(np.isin(np.arange(len(rows)), fitted.classes_), 0, -1e3)
    # Of two classes, it has a row only for the second.
    rows[fitted.classes_[-len(fitted.coef_) :]] = np.column_stack([fitted.coef_, fitted.intercept_])
    return rows.tolist()
