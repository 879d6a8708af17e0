"""Ranking groups of runs, and telling a real difference from noise."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import stats

from roaddet.core.task_table import compared_metrics, spec_of_metrics
from roaddet.metrics.support import effective_targets, objective

OBJECTIVE = "objective"
OTHER_DATA = "scored on other data"

_CONFIDENCE = 0.95
_FOLD = "data.fold"


@dataclass(frozen=True)
class Run:
    name: str
    settings: Mapping[str, Any]  # by dotted key
    metrics: Mapping[str, Any]
    history: Sequence[Mapping[str, float]] = ()
    split: str = ""  # equal for runs that were given the same validation images and classes

    @property
    def fold(self) -> int | None:
        return self.settings.get(_FOLD)

    @property
    def validation(self) -> str:
        """Return text that is equal for runs that were scored on the same images and classes."""
        # The counts show files that changed between two runs.
        targets = {name: each["truths"] for name, each in sorted(self.metrics["per_class"].items())}
        return repr([self.split, spec_of_metrics(self.metrics).name, self.metrics.get("images"), targets])


@dataclass(frozen=True)
class Group:
    """Runs that differ in their seed and their fold alone."""

    settings: Mapping[str, Any]  # only those in which the groups differ
    runs: Sequence[Run]
    val_set: int = 1  # groups with the same number were scored on the same images
    rank: int | None = None  # among those; None where it shares them with no other group
    verdict: str = OTHER_DATA
    behind: float | None = None  # the best group's mean objective, less this one's
    noise: float | None = None  # the largest such gap that chance would explain

    @property
    def folds(self) -> list[list[Run]]:
        """Return the runs of each fold, in order. Without cross-validation, all runs are one fold."""
        return _grouped(sorted(self.runs, key=lambda run: run.fold or 0), lambda run: run.fold)

    def values(self, metric: str) -> list[float]:
        """Return the score of each seed or, where there are several folds, the mean of each fold."""
        folds = [_by_seed(runs, metric) for runs in self.folds]
        return folds[0] if len(folds) == 1 else [float(np.mean(scores)) for scores in folds if scores]

    def mean(self, metric: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(metric)) else None

    def spread(self, metric: str) -> float | None:
        """Return the sample standard deviation, where there are several folds or seeds."""
        return float(np.std(values, ddof=1)) if len(values := self.values(metric)) > 1 else None


def rank_groups(runs: Sequence[Run], metric: str) -> list[Group]:
    """Rank the groups of each validation set apart, by the objective of `metric`, which every run must have.

    The objective becomes one more metric of each run.
    """
    runs = [replace(run, metrics={**run.metrics, OBJECTIVE: objective(run.metrics, metric)}) for run in runs]
    val_sets = _grouped(_groups(runs), lambda group: frozenset(run.validation for run in group.runs))
    # Their order must not follow their scores, or it would pass for a ranking.
    val_sets.sort(key=lambda same: (len(same) == 1, -sum(len(group.runs) for group in same)))
    ranked = []
    for number, same in enumerate(val_sets, start=1):
        if len(same) > 1 or len(val_sets) == 1:
            same = _ranked(same, metric)
        ranked += [replace(group, val_set=number) for group in same]
    return ranked


def metrics_of(groups: Sequence[Group]) -> list[str]:
    """Return the metrics of each task that has a run here."""
    return compared_metrics({spec_of_metrics(run.metrics) for group in groups for run in group.runs})


def ranking_metric(groups: Sequence[Group], metric: str) -> str:
    """Name what the ranks follow: `metric`, unless rare classes make its objective differ."""
    differs = any(run.metrics[OBJECTIVE] != run.metrics[metric] for group in groups for run in group.runs)
    return OBJECTIVE if differs else metric


def _grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _groups(runs: Sequence[Run]) -> list[Group]:
    keys = _differing_keys(runs)

    def identity(run: Run) -> str:
        return repr([*map(run.settings.get, keys), run.validation if run.fold is None else "cross-validated"])

    sets = _grouped(runs, identity)
    settings = [{key: same[0].settings.get(key) for key in keys} for same in sets]
    folds = [" ".join(map(str, sorted({r.fold for r in same if r.fold is not None}))) for same in sets]
    if len(set(folds)) > 1:
        settings = [own | {_FOLD: numbers or None} for own, numbers in zip(settings, folds, strict=True)]
    return list(map(Group, settings, sets))


def _differing_keys(runs: Sequence[Run]) -> list[str]:
    def variants(*keys: str) -> int:
        return len({repr([run.settings.get(key) for key in keys]) for run in runs})

    every_key = dict.fromkeys(key for run in runs for key in run.settings)
    keys = [key for key in every_key if key not in ("seed", _FOLD) and variants(key) > 1]
    if "augment.policy" in keys and variants("augment.name", "augment.policy") == variants("augment.name"):
        keys.remove("augment.policy")  # the name says it
    return keys


def _ranked(groups: Sequence[Group], metric: str) -> list[Group]:
    best, *others = sorted(groups, key=lambda group: -np.mean(group.values(OBJECTIVE)))
    ranked = [replace(best, rank=1, verdict="best", behind=0.0)]
    for rank, group in enumerate(others, start=2):
        behind = float(np.mean(best.values(OBJECTIVE)) - np.mean(group.values(OBJECTIVE)))
        error, freedom = _standard_error(group, best, groups, metric)
        noise = error * _critical_value(len(groups), freedom or math.inf)
        verdict = ("within noise" if behind <= noise else "worse") + ("" if freedom else " (one seed)")
        ranked.append(replace(group, rank=rank, verdict=verdict, behind=behind, noise=noise))
    return ranked


def _standard_error(group: Group, best: Group, groups: Sequence[Group], metric: str) -> tuple[float, int]:
    """Estimate the standard error of the gap between two groups. Also gives its degrees of freedom."""
    if len(best.folds) > 1:
        # A fold that is hard for every group is no noise, so each group's and each fold's mean is taken out.
        scores = np.array([other.values(OBJECTIVE) for other in groups])
        residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
        freedom = (len(groups) - 1) * (len(best.folds) - 1)
        # Nadeau and Bengio's correction, since the folds share most of their training images.
        share = 1 / len(best.folds) + 1 / (best.runs[0].settings["data.folds"] - 1)
        return math.sqrt(2 * share * (residuals**2).sum() / freedom), freedom
    # The seeds of all groups estimate one spread: two or three runs alone say little about it.
    seeds = [other.values(OBJECTIVE) for other in groups]
    pair = best.values(OBJECTIVE), group.values(OBJECTIVE)
    if freedom := sum(len(values) - 1 for values in seeds):
        variance = sum(len(values) * np.var(values) for values in seeds) / freedom
    else:
        # With no repeats, take the score as a share of the validation boxes, which has a binomial error.
        level = abs(np.mean(pair))  # kappa can be negative
        variance = level * (1 - level) / effective_targets(best.runs[0].metrics, metric)
    return math.sqrt(variance * sum(1 / len(values) for values in pair)), freedom


@cache
def _critical_value(group_count: int, freedom: float) -> float:
    """Return Tukey's limit in standard errors, which allows for the luck of the best of many groups."""
    return float(stats.studentized_range.ppf(_CONFIDENCE, group_count, freedom)) / math.sqrt(2)


def _by_seed(runs: Sequence[Run], metric: str) -> list[float]:
    """Give one score for each seed: a copy or a repeat of a run is no further evidence."""
    scored = [run for run in runs if run.metrics.get(metric) is not None]
    seeds = _grouped(scored, lambda run: run.settings.get("seed"))
    return [float(np.mean([run.metrics[metric] for run in same])) for same in seeds]
