"""What lies behind a detector's scores: intervals, curves, confusions and kinds of error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roaddet.core import challenge
from roaddet.core.labelled import Detections, Record
from roaddet.metrics.intervals import detection_intervals
from roaddet.metrics.matching import Matches, keys_of, match_all, match_by_key, without_crowd_matches
from roaddet.metrics.mistakes import KINDS, Mistake, find_mistakes

_THRESHOLDS = np.linspace(0, 1, 101)
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Analysis:
    records: Sequence[Record]
    kept: list[Detections]  # those that F1 counts
    ranked: Matches | None  # of all boxes; None where they have no scores
    mistakes: list[Mistake]
    summary: dict[str, Any]  # as in analysis.json


def analyse(
    records: Sequence[Record],
    detections: Sequence[Detections],
    thresholds: Mapping[str, float] | None = None,
    ranked: bool = True,
) -> Analysis:
    """Analyse the detections of each record. The arguments are those of `scoring.score`."""
    classes = records[0].classes
    detections = [
        without_crowd_matches(record, found.with_classes(classes))
        for record, found in zip(records, detections, strict=True)
    ]
    kept = [found.above(thresholds or {}) for found in detections]
    matches = match_all(records, detections)
    counts = (match_all(records, kept) if thresholds else matches).counts(len(records))
    scored = matches if ranked else None
    *per_class, overall = detection_intervals(scored, counts, range(len(records)))
    countries = challenge.by_country([record.name for record in records])
    mistakes = find_mistakes(records, kept)
    is_right = (counts[..., 1] > 0) == (counts[..., 2] > 0)
    summary = {
        "intervals": {
            **overall,
            "per_class": dict(zip(classes, per_class, strict=True)),
            "per_country": {
                name: overall if len(countries) == 1 else detection_intervals(scored, counts, images)[-1]
                for name, images in countries.items()
            },
        },
        "image_accuracy": dict(zip(classes, is_right.mean(axis=0).tolist(), strict=True)),
        "confusion": {"classes": classes, "counts": confusion(records, kept).tolist()},
        "errors": _gains_by_kind(mistakes, *counts.sum(axis=(0, 1)).tolist()),
    }
    return Analysis(records, kept, scored, mistakes, summary)


def confusion(records: Sequence[Record], detections: Sequence[Detections]) -> np.ndarray:
    """Return the confusion matrix: a row for each true class, a column for each found, background last."""
    background = len(records[0].classes)
    every, keys, target_keys = Detections.joined(detections), keys_of(detections), keys_of(records)
    targets, labels = np.concatenate([record.boxes for record in records]), target_keys % background
    matched = match_by_key(targets, target_keys, every, keys)
    # What is left over is matched once more, now by image and regardless of class.
    rows, columns = np.flatnonzero(matched < 0), np.setdiff1d(np.arange(len(targets)), matched)
    missed_images, images = target_keys[columns] // background, keys[rows] // background
    matched[rows] = np.r_[columns, -1][
        match_by_key(targets[columns], missed_images, every.select(rows), images)
    ]
    counts = np.zeros((background + 1,) * 2, np.int64)
    np.add.at(counts, (np.r_[labels, background][matched], every.labels), 1)
    np.add.at(counts[:, background], np.delete(labels, matched[matched >= 0]), 1)
    return counts


def precision_recall_curve(matches: Matches, label: int) -> np.ndarray:
    """Return (N, 2) points of recall and the best precision at that recall or a higher one."""
    own = matches.labels == label
    ranks = 1 + np.flatnonzero(matches.is_tp[own][np.argsort(-matches.scores[own], kind="stable")])
    tp = np.arange(1, len(ranks) + 1)
    precision = np.maximum.accumulate((tp / ranks)[::-1])[::-1]
    points = np.column_stack([tp / max(1, (matches.target_labels == label).sum()), precision])
    if not len(points):
        return np.zeros((1, 2))
    chosen = np.unique(np.linspace(0, len(points) - 1, _CURVE_POINTS).round().astype(int))
    return np.vstack([[0, precision[0]], points[chosen], [points[-1, 0], 0]])


def f1_curve(matches: Matches, label: int | None = None) -> np.ndarray:
    """Return (N, 2) points of a threshold and the F1 with it, for one class or for all."""
    own = np.full(len(matches.labels), True) if label is None else matches.labels == label
    targets = len(matches.target_labels) if label is None else (matches.target_labels == label).sum()
    found, tp = (
        len(scores) - np.sort(scores).searchsorted(_THRESHOLDS)
        for scores in (matches.scores[own], matches.scores[own & matches.is_tp])
    )
    return np.column_stack([_THRESHOLDS, 2 * tp / (found + targets).clip(min=1)])


def _gains_by_kind(
    mistakes: Sequence[Mistake], tp: int, found: int, targets: int
) -> dict[str, dict[str, Any]]:
    gains = {}
    for kind in KINDS:
        own = [mistake for mistake in mistakes if mistake.kind == kind]
        false, missed = sum(len(each.false) for each in own), sum(len(each.missed) for each in own)
        gain = None
        if targets:
            gain = 2 * (tp + missed) / (found - false + missed + targets) - 2 * tp / (found + targets)
        gains[kind] = {"count": len(own), "false": false, "missed": missed, "F1_gain": gain}
    return gains
