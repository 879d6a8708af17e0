"""A detector's scores, as metrics.json holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

from roaddet.core import challenge
from roaddet.core.labelled import Detections, Record
from roaddet.metrics.average_precision import UNSCORED, AveragePrecision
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
    ap = AveragePrecision(records, detections) if ranked and classes else None

    def score_images(images: Sequence[int]) -> Metrics:
        overall, per_class = ap.of_images(images) if ap else (UNSCORED, [UNSCORED] * len(classes))
        class_counts = counts[images].sum(axis=0)
        return {
            **overall,
            **_f1(*class_counts.sum(axis=0)),
            "images": len(images),
            "per_class": {
                name: {**per_class[label], **_f1(*class_counts[label])} for label, name in enumerate(classes)
            },
        }

    metrics = score_images(range(len(records)))
    metrics["per_country"] = {
        country: dict(metrics) if len(images) == len(records) else score_images(images)
        for country, images in challenge.by_country(record.name for record in records).items()
    }
    if year is not None:
        challenge_records = [record.with_classes(challenge.CLASSES[year]) for record in records]
        submitted = [challenge.as_submitted(found, year) for found in kept]
        submitted_counts = match_all(challenge_records, submitted).counts(len(records))
        metrics["F1_top5"] = _f1(*submitted_counts.sum(axis=(0, 1)))["F1"]
    if thresholds:
        metrics["thresholds"] = {name: thresholds[name] for name in classes if name in thresholds}
    return metrics


def _f1(tp: int, found: int, targets: int) -> Metrics:
    return {
        "F1": float(2 * tp / (found + targets)) if targets else None,
        "precision": float(tp / max(found, 1)) if targets else None,
        "recall": float(tp / targets) if targets else None,
        "truths": int(targets),
        "found": int(found),
        "hits": int(tp),
    }
