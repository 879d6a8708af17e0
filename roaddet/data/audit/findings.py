"""What an audit finds, as the plain values of audit.json."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.challenge import country_of
from roaddet.core.labelled import Record
from roaddet.data.audit.inspection import Inspection, boxes_in_one_place
from roaddet.data.dataset import Dataset
from roaddet.data.images import duplicates, quality

Findings = dict[str, Any]


def describe(dataset: Dataset) -> Findings:
    """All that the labels alone tell."""
    records, counts = dataset.records, dataset.box_counts()
    images_with = Counter(name for record in records for name in set(record.names))
    box_sides = np.concatenate([sides(record.boxes) for record in records])
    labels = np.concatenate([record.labels for record in records])

    def of_class(label: int, name: str) -> Findings:
        median = np.median(box_sides[labels == label], axis=0).round(1).tolist() if counts[name] else None
        return {"boxes": counts[name], "images": images_with[name], "median_size": median}

    by_country = defaultdict(list)
    for record in records:
        by_country[country_of(record.name) or "other"].append(record)
    return {
        "images": len(records),
        "undamaged_images": sum(not len(record) for record in records),
        "boxes": counts.total(),
        "classes": {name: of_class(label, name) for label, name in enumerate(dataset.classes)},
        "countries": {
            country: {"images": len(part), "boxes": dict(dataset.with_records(part).box_counts())}
            for country, part in sorted(by_country.items())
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


def describe_pictures(
    inspection: Inspection, verdicts: Sequence[quality.Verdict], parts: Mapping[Record, frozenset[str]]
) -> Findings:
    """`parts` says which records are for training, validation or testing."""
    records, members = inspection.records, defaultdict(list)
    for index, group in enumerate(duplicates.duplicate_groups(records, inspection.fingerprints).tolist()):
        members[group].append(index)
    groups = sorted((group for group in members.values() if len(group) > 1), key=len, reverse=True)

    leaks = []
    for group in members.values():
        if trained := [index for index in group if "train" in parts[records[index]]]:
            trained_prints = inspection.fingerprints[trained]
            for index in (index for index in group if parts[records[index]] - {"train"}):
                likeness = duplicates.likeness(inspection.fingerprints[[index]], trained_prints)[0]
                twin = records[trained[likeness.argmax()]]
                leaks.append(
                    {
                        "image": records[index].name,
                        "train": twin.name,
                        "likeness": round(float(likeness.max()), 3),
                    }
                )
    return {
        "near_duplicates": [[records[index].name for index in group] for group in groups],
        "parts": dict(Counter(part for names in parts.values() for part in sorted(names))),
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
