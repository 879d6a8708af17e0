"""How many truths a score rests on, and the objective in which a rare class counts for little."""

from collections.abc import Mapping
from typing import Any

ENOUGH_TRUTHS = 20  # boxes, or a classifier's images; a class with fewer is rare


def support_weight(truths: int) -> float:
    """Return how far a class is trusted: from 0 without truths to 1 with enough."""
    return min(1.0, truths / ENOUGH_TRUTHS)


def is_rare(figures: Mapping[str, Any]) -> bool:
    """Tell whether the scores of a class, a country or a whole set rest on a handful of truths."""
    return 0 < figures["truths"] < ENOUGH_TRUTHS


def rare_classes(metrics: Mapping[str, Any]) -> dict[str, int]:
    return {name: each["truths"] for name, each in metrics["per_class"].items() if is_rare(each)}


def is_class_mean(metrics: Mapping[str, Any], name: str) -> bool:
    """Tell whether a score is a mean over classes. The others pool all boxes or images."""
    if "accuracy" in metrics:
        return name in ("F1", "precision", "recall", "AUC")
    return name.startswith("AP")


def rests_on_few(metrics: Mapping[str, Any], name: str) -> bool:
    """Tell whether a handful of truths can sway a score: it has few, or is a mean with a rare class in it."""
    if metrics.get(name) is None:
        return False
    is_swayed = "per_class" in metrics and is_class_mean(metrics, name) and bool(rare_classes(metrics))
    return is_rare(metrics) or is_swayed


def objective(metrics: Mapping[str, Any], monitor: str) -> float:
    """Return the score that chooses between models: `monitor`, with each class weighted by its support.

    Without a rare class it is `monitor` itself. It needs nothing but metrics.json, of any release.
    """
    if not (is_class_mean(metrics, monitor) and rare_classes(metrics)):
        return float(metrics[monitor])
    rows = [(support_weight(c["truths"]), c[monitor]) for c in metrics["per_class"].values() if c["truths"]]
    return float(sum(weight * score for weight, score in rows) / sum(weight for weight, _ in rows))


def effective_truths(metrics: Mapping[str, Any], name: str) -> float:
    """Return the number of truths that, pooled, would give a score as noisy as this one."""
    counts = [each["truths"] for each in metrics["per_class"].values() if each["truths"]]
    if counts and is_class_mean(metrics, name):
        return len(counts) ** 2 / sum(1 / count for count in counts)
    return max(1, metrics["truths"])
