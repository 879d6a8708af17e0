"""Ranking groups of runs, and telling a real difference from noise."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

FIGURES = ("AP50", "AP", "AP75", "accuracy", "F1", "F1_top5", "kappa")
OTHER_DATA = "scored on other data"

_CONFIDENCE = 0.95
# Runs that differ in these were scored on other images or classes.
_VALIDATION_KEYS = ("data.val", "data.classes")
_SPLIT_KEYS = ("data.name", "data.root", "data.train", "data.val_fraction", "data.seed", "data.scenes")


@dataclass(frozen=True)
class Run:
    name: str
    settings: Mapping[str, Any]  # by dotted key
    metrics: Mapping[str, Any]
    history: Sequence[Mapping[str, float]] = ()


@dataclass(frozen=True)
class Group:
    """Runs that differ in their seed alone."""

    settings: Mapping[str, Any]  # only those in which the groups differ
    runs: Sequence[Run]
    verdict: str = "best"
    behind: float | None = 0.0  # the best group's mean, less this one's
    noise: float | None = None  # the largest such gap that chance would explain

    def values(self, figure: str) -> list[float]:
        return [run.metrics[figure] for run in self.runs if run.metrics.get(figure) is not None]

    def mean(self, figure: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(figure)) else None

    def spread(self, figure: str) -> float | None:
        """The sample standard deviation, where there are several seeds."""
        return float(np.std(values, ddof=1)) if len(values := self.values(figure)) > 1 else None


def rank_groups(runs: Sequence[Run], metric: str) -> list[Group]:
    """The best first. Every run must have `metric`."""
    keys = _differing_keys(runs)
    by_settings = defaultdict(list)
    for run in runs:
        by_settings[repr([run.settings.get(key) for key in keys])].append(run)
    groups = [Group({key: same[0].settings.get(key) for key in keys}, same) for same in by_settings.values()]
    by_validation = defaultdict(list)
    for group in sorted(groups, key=lambda group: -np.mean(group.values(metric))):
        by_validation[repr(_validation_of(group.runs[0]))].append(group)
    # Scores compare only on the same images. The commonest validation set is the one that gets ranked.
    comparable, *apart = sorted(by_validation.values(), key=lambda same: -sum(len(g.runs) for g in same))
    best, *others = comparable
    judged = [_judged(group, best, comparable, metric) for group in others]
    return [best, *judged, *(replace(g, verdict=OTHER_DATA, behind=None) for same in apart for g in same)]


def figures_of(groups: Sequence[Group]) -> list[str]:
    """Those of detectors, of classifiers, or of both."""
    has_kappa = {"kappa" in run.metrics for group in groups for run in group.runs}
    return [name for name in FIGURES if name == "F1" or (name in ("accuracy", "kappa")) in has_kappa]


def _differing_keys(runs: Sequence[Run]) -> list[str]:
    def variants(*keys: str) -> int:
        return len({repr([run.settings.get(key) for key in keys]) for run in runs})

    every_key = dict.fromkeys(key for run in runs for key in run.settings)
    keys = [key for key in every_key if key != "seed" and variants(key) > 1]
    if "augment.policy" in keys and variants("augment.name", "augment.policy") == variants("augment.name"):
        keys.remove("augment.policy")  # the name says it
    return keys


def _judged(group: Group, best: Group, groups: Sequence[Group], metric: str) -> Group:
    behind = float(np.mean(best.values(metric)) - np.mean(group.values(metric)))
    # The seeds of all groups estimate one spread: two or three runs alone say little about it.
    seeds = [_by_seed(other, metric) for other in groups]
    freedom = sum(len(values) - 1 for values in seeds)
    if freedom:
        deviation = math.sqrt(sum(len(values) * np.var(values) for values in seeds) / freedom)
        reach, caveat = stats.t.ppf((1 + _CONFIDENCE) / 2, freedom), ""
    else:
        # With no repeats, take the score as a share of the validation boxes, which has a binomial error.
        level = np.mean(best.values(metric)) - behind / 2
        deviation = math.sqrt(level * (1 - level) / max(1, best.runs[0].metrics["truths"]))
        reach, caveat = stats.norm.ppf((1 + _CONFIDENCE) / 2), " (one seed)"
    noise = float(reach * deviation * math.sqrt(sum(1 / len(_by_seed(g, metric)) for g in (best, group))))
    return replace(
        group, verdict=("within noise" if behind <= noise else "worse") + caveat, behind=behind, noise=noise
    )


def _by_seed(group: Group, metric: str) -> list[float]:
    """A copy or a repeat of a run is no evidence about noise."""
    return list({run.settings.get("seed"): run.metrics[metric] for run in group.runs}.values())


def _validation_of(run: Run) -> list[Any]:
    keys = _VALIDATION_KEYS + (() if run.settings.get("data.val") else _SPLIT_KEYS)
    return [run.metrics.get("truths"), "kappa" in run.metrics, *(run.settings.get(key) for key in keys)]
