"""What an audit finds, as the plain values of audit.json."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.challenge import country_or_other
from roaddet.core.console import counted, log
from roaddet.core.labelled import Record
from roaddet.data.audit.inspection import Inspection, boxes_in_one_place
from roaddet.data.dataset import Dataset
from roaddet.data.images import duplicates, quality
from roaddet.formats.split_names import TRAIN

Findings = dict[str, Any]


def describe(dataset: Dataset) -> Findings:
    """Return all that the labels alone tell."""
    records, counts = dataset.records, dataset.box_counts()
    images_with = Counter(name for record in records for name in set(record.names))
    box_sides = np.concatenate([sides(record.boxes) for record in records])
    labels = np.concatenate([record.labels for record in records])

    def of_class(label: int, name: str) -> Findings:
        median = np.median(box_sides[labels == label], axis=0).round(1).tolist() if counts[name] else None
        return {"boxes": counts[name], "images": images_with[name], "median_size": median}

    by_country = defaultdict(list)
    for record in records:
        by_country[country_or_other(record.name)].append(record)
    return {
        "images": len(records),
        "undamaged_images": sum(not len(record) for record in records),
        "boxes": counts.total(),
        "classes": {name: of_class(label, name) for label, name in enumerate(dataset.classes)},
        "countries": {
            country: {"images": len(own), "boxes": dict(dataset.with_records(own).box_counts())}
            for country, own in sorted(by_country.items())
        },
        "image_sizes": dict(Counter(f"{record.width} x {record.height}" for record in records).most_common()),
        "left_out_labels": dict(dataset.left_out_labels),
        "changes": {
            reason: {"count": files.total(), "files": list(files)}
            for reason, files in dataset.load_report.by_reason().items()
        },
        "duplicate_boxes": [
            {"image": r.name, "box": r.boxes[later].tolist(), "labels": [r.names[earlier], r.names[later]]}
            for r in records
            for later, earlier in boxes_in_one_place(r)
        ],
    }


def describe_images(
    inspection: Inspection, verdicts: Sequence[quality.Verdict], splits: Mapping[Record, frozenset[str]]
) -> Findings:
    """Return the near-duplicates, the leaks between `splits` and the images of poor quality."""
    records, members = inspection.records, defaultdict(list)
    for index, group in enumerate(duplicates.duplicate_groups(records, inspection.fingerprints).tolist()):
        members[group].append(index)
    groups = sorted((group for group in members.values() if len(group) > 1), key=len, reverse=True)

    leaks = []
    for group in members.values():
        if trained := [index for index in group if TRAIN in splits[records[index]]]:
            trained_prints = inspection.fingerprints[trained]
            for index in (index for index in group if splits[records[index]] - {TRAIN}):
                likeness = duplicates.likeness(inspection.fingerprints[[index]], trained_prints)[0]
                nearest = records[trained[likeness.argmax()]]
                best = round(float(likeness.max()), 3)
                leaks.append({"image": records[index].name, "train": nearest.name, "likeness": best})
    return {
        "near_duplicates": [[records[index].name for index in group] for group in groups],
        "parts": dict(Counter(split for names in splits.values() for split in sorted(names))),
        "leaks": sorted(leaks, key=lambda leak: leak["likeness"], reverse=True),
        "quality": {
            "median": asdict(quality.typical(inspection.qualities)),
            **{action: sum(v.action == action for v in verdicts) for action in ("keep", "restore", "drop")},
            "poor": [
                {"image": record.name, "action": verdict.action, "faults": verdict.faults, **asdict(measured)}
                for record, verdict, measured in zip(records, verdicts, inspection.qualities, strict=True)
                if verdict.faults
            ],
        },
    }


def log_summary(dataset: Dataset, findings: Findings) -> None:
    log(f"Audited {dataset.summary()}")
    for name, split in findings["splits"].items():
        classes = ", ".join(f"{label} {count:,}" for label, count in split["classes"].items())
        images = f"{counted(split['images'], 'image')}, {split['undamaged_share']:.0%} without damage"
        log(f"  {name}: {images} ({classes or 'no class'})")
    for warning in findings["split_warnings"]:
        log(warning["message"])
    counts = {
        "Unreadable files": findings["unreadable"],
        "Duplicate boxes": findings["duplicate_boxes"],
        "Groups of near-duplicate images": findings["near_duplicates"],
        "Validation or test images with a near-duplicate in training": findings["leaks"],
        "Blurred, flat or noisy images": findings["quality"]["poor"],
        "Labels that the model doubts": findings["suspect_labels"],
    }
    for title, cases in counts.items():
        if cases:
            log(f"{title}: {len(cases):,}")
    for message in findings["unreadable"][:3]:
        log(f"  {message}")
