"""How many targets a score rests on, and the objective in which a rare class counts for little."""

import math
from collections.abc import Mapping
from typing import Any

from roaddet.core.task_table import spec_of_metrics

ENOUGH_TARGETS = 20  # boxes, or a classifier's images; a class with fewer is rare


def support_weight(targets: int) -> float:
    """Return how far a class is trusted: from 0 without targets to 1 with enough."""
    return min(1.0, targets / ENOUGH_TARGETS)


def is_rare(scores: Mapping[str, Any]) -> bool:
    """Tell whether the scores of a class, a country or a whole set rest on a handful of targets."""
    return 0 < scores["truths"] < ENOUGH_TARGETS


def rare_classes(metrics: Mapping[str, Any]) -> dict[str, int]:
    return {name: each["truths"] for name, each in metrics["per_class"].items() if is_rare(each)}


def is_class_mean(metrics: Mapping[str, Any], name: str) -> bool:
    """Tell whether a score is a mean over classes. The others pool all boxes or images."""
    return name in spec_of_metrics(metrics).class_means


def rests_on_few(metrics: Mapping[str, Any], name: str) -> bool:
    """Tell whether a handful of targets can sway a score: it has few, or is a mean over a rare class."""
    if metrics.get(name) is None:
        return False
    rows = averaged_rows(metrics, name)
    return any(is_rare(each) or 0 < count_behind(each, name) < ENOUGH_TARGETS for each in rows)


def averaged_rows(metrics: Mapping[str, Any], name: str) -> list[Mapping[str, Any]]:
    """Return the scores of each class that a score is the mean of or, if it is no mean, `metrics` alone."""
    if "per_class" in metrics and is_class_mean(metrics, name):
        return [each for each in metrics["per_class"].values() if each["truths"]]
    return [metrics]


def count_behind(scores: Mapping[str, Any], name: str) -> int:
    """Return the number of boxes or images that a score is a share of."""
    if name == "precision":
        return scores["found"] or scores["truths"]
    return scores.get("truths_by_size", {}).get(name, scores["truths"])


def objective(metrics: Mapping[str, Any], monitor: str) -> float:
    """Return the score that chooses between models: `monitor`, with each class weighted by its support.

    Without a rare class it is `monitor` itself. It needs nothing but metrics.json, of any release.
    """
    if not (is_class_mean(metrics, monitor) and rare_classes(metrics)):
        return float(metrics[monitor])
    rows = [(support_weight(each["truths"]), each[monitor]) for each in averaged_rows(metrics, monitor)]
    return float(sum(weight * score for weight, score in rows) / sum(weight for weight, _ in rows))


def noise_margin(metrics: Mapping[str, Any], monitor: str) -> float:
    """Estimate the objective's standard error, taking each score as a share of its targets."""
    level = abs(objective(metrics, monitor))  # kappa can be negative
    return math.sqrt(max(0.0, level * (1 - level)) / effective_targets(metrics, monitor))


def effective_targets(metrics: Mapping[str, Any], monitor: str) -> float:
    """Return how many pooled targets would be as noisy as the objective."""
    counts = [each["truths"] for each in averaged_rows(metrics, monitor)]
    weights = [support_weight(count) for count in counts]
    return sum(weights) ** 2 / sum(weight**2 / count for weight, count in zip(weights, counts, strict=True))


def replaces_best(metrics: Mapping[str, Any], monitor: str, peak: float) -> bool:
    """Tell whether later weights are to be kept, where the highest objective so far was `peak`.

    They have learnt more, so only a drop that exceeds the noise counts against them.
    """
    return objective(metrics, monitor) + noise_margin(metrics, monitor) >= peak
