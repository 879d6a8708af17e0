"""All the figures of metrics.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from roaddet.core import challenge
from roaddet.core.labelled import Detections, Record
from roaddet.metrics.average_precision import UNSCORED, average_precision
from roaddet.metrics.matching import match_all

Metrics = dict[str, Any]


def score(
    records: Sequence[Record],
    detections: Sequence[Detections],
    thresholds: Mapping[str, float] | None = None,
    year: int | None = None,
    ranked: bool = True,
) -> Metrics:
    """Score each record's detections, in the records' classes.

    AP takes every box, and F1 those that reach `thresholds`. With a challenge `year`, `F1_top5` is what a
    submission would score. Boxes that are not `ranked` across images have no AP.
    """
    classes = records[0].classes
    detections = [found.with_classes(classes) for found in detections]
    kept = [found.above(thresholds) for found in detections] if thresholds else detections
    counts = match_all(records, kept).counts(len(records))

    def figures(images: Sequence[int]) -> Metrics:
        overall, per_class = UNSCORED, [UNSCORED] * len(classes)
        if ranked:
            overall, per_class = average_precision(
                [records[i] for i in images], [detections[i] for i in images]
            )
        class_counts = counts[images].sum(axis=0)
        return {
            **overall,
            **_f1(*class_counts.sum(axis=0)),
            "images": len(images),
            "per_class": {
                name: {**per_class[label], **_f1(*class_counts[label])} for label, name in enumerate(classes)
            },
        }

    metrics = figures(range(len(records)))
    metrics["per_country"] = {
        country: dict(metrics) if len(images) == len(records) else figures(images)
        for country, images in challenge.by_country(record.name for record in records).items()
    }
    if year is not None:
        truths = [record.with_classes(challenge.CLASSES[year]) for record in records]
        submitted = [challenge.as_submitted(found, year) for found in kept]
        metrics["F1_top5"] = _f1(*match_all(truths, submitted).counts(len(records)).sum(axis=(0, 1)))["F1"]
    if thresholds:
        metrics["thresholds"] = {name: thresholds[name] for name in classes if name in thresholds}
    return metrics


def _f1(hits: int, found: int, truths: int) -> Metrics:
    return {
        "F1": float(2 * hits / (found + truths)) if truths else None,
        "precision": float(hits / max(found, 1)) if truths else None,
        "recall": float(hits / truths) if truths else None,
        "truths": int(truths),
        "found": int(found),
        "hits": int(hits),
    }
