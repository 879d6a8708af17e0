"""How many planted label errors the audit finds: `python -m benchmarks.label_errors WEIGHTS china/val`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import roaddet
from benchmarks.harness import CLASSES, Table
from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Record
from roaddet.data.reading import read_dataset
from roaddet.metrics.label_errors import rank_suspects

_SHARE, _SEEDS = 0.05, 10


def corrupted(
    records: list[Record], rng: np.random.Generator
) -> tuple[list[Record], list[tuple[str, np.ndarray]]]:
    """Remove half of the chosen boxes and relabel the rest. Also return the image and box of each."""
    boxes = [(index, row) for index, record in enumerate(records) for row in range(len(record))]
    chosen = rng.permutation(boxes)[: round(_SHARE * len(boxes))].tolist()
    labels = [record.labels.copy() for record in records]
    for position, (index, row) in enumerate(chosen):
        other = (labels[index][row] + rng.integers(1, len(CLASSES))) % len(CLASSES)
        labels[index][row] = other if position % 2 else -1
    changed = [replace(r, labels=new).select(new >= 0) for r, new in zip(records, labels, strict=True)]
    return changed, [(records[index].name, records[index].boxes[[row]]) for index, row in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    records = list(read_dataset(options.data, CLASSES).records)
    detections, ranks = roaddet.load(options.weights).predict_records(records), []
    for seed in range(_SEEDS):
        changed, errors = corrupted(records, np.random.default_rng(seed))
        suspects = rank_suspects(changed, detections)
        for name, box in errors:
            hits = (s.record.name == name and pairwise_iou(np.array([s.box]), box) >= 0.5 for s in suspects)
            ranks.append(next((rank for rank, is_hit in enumerate(hits) if is_hit), np.inf))
    table, count = Table("Suspects looked at", "Planted errors found"), len(ranks) // _SEEDS
    for looked_at in (count, 2 * count, 4 * count):
        table.add(looked_at, f"{np.mean(np.less(ranks, looked_at)) * count:.1f} of {count}")


if __name__ == "__main__":
    main()
