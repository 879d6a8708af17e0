"""A data set: records, their classes, and what reading them changed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from roaddet.core.console import counted
from roaddet.core.errors import UserError
from roaddet.core.labelled import Patch, Record
from roaddet.data.load_report import LoadReport
from roaddet.data.splits.named import Splits, main_split
from roaddet.formats.coco import CocoLabels
from roaddet.formats.split_names import TRAIN

_LABELS_SHOWN = 20


@dataclass(frozen=True)
class Dataset:
    """Records whose labels all index `classes`."""

    source: Path
    records: Sequence[Record]
    classes: tuple[str, ...]
    load_report: LoadReport = field(default_factory=LoadReport)
    left_out_labels: Counter[str] = field(default_factory=Counter)
    coco: CocoLabels | None = None  # the ids, where one COCO file holds the labels
    left_out_examples: Mapping[str, str] = field(default_factory=dict)  # an image for each of those labels
    declared: tuple[str, ...] = ()  # the classes in the order of their ids, where a file lists them
    restorations: Mapping[str, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)  # by name
    splits: Sequence[Splits] = ()  # of each record, where the data set has any
    other_splits: Sequence[str] = ()  # the names of the images in splits that were not taken
    coco_ids: Sequence[str] = ()  # of each record, in `coco`

    def box_counts(self) -> Counter[str]:
        labels = np.concatenate([np.zeros(0, np.int64), *(record.labels for record in self.records)])
        counts = np.bincount(labels, minlength=len(self.classes)).tolist()
        return +Counter(dict(zip(self.classes, counts, strict=True)))

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """Leave out and count the other labels. An image that loses all its boxes stays, as background."""
        if tuple(classes) == self.classes:
            return self
        others = Counter({name: count for name, count in self.box_counts().items() if name not in classes})
        examples = {name: r.name for r in self.records[::-1] for name in r.names if name in others}
        return replace(
            self,
            records=[_with_classes(record, classes) for record in self.records],
            classes=tuple(classes),
            left_out_labels=self.left_out_labels + others,
            left_out_examples={**self.left_out_examples, **examples},
        )

    def renamed(self, new_names: Mapping[str, str]) -> "Dataset":
        """Rename classes. Labels that get the same name become one class."""
        if new_names.keys().isdisjoint(self.classes):
            return self
        for old, count in self.box_counts().items():
            if old in new_names:
                example = next(record.name for record in self.records if old in record.names)
                self.load_report.add(f"boxes renamed from {old} to {new_names[old]}", example, count)
                self.load_report.renamed.add(old)
        names = tuple(new_names.get(name, name) for name in self.classes)
        classes = in_order(names)
        records = [record.renamed(new_names).with_classes(classes) for record in self.records]
        return replace(self, records=records, classes=classes)

    def with_records(self, records: Sequence[Record]) -> "Dataset":
        """Return a subset. The load report stays with the whole data set."""
        return Dataset(self.source, records, self.classes)

    def with_images(self) -> "Dataset":
        """Leave out the records whose image is missing."""
        present = [record for record in self.records if record.path is not None]
        if not present:
            raise UserError(f"{self.source} has labels, but no images: {self.records[0].name} was not found.")
        for record in self.records:
            if record.path is None:
                self.load_report.add("labelled images left out, picture not found", record.name)
        splits = [own for record, own in self.record_splits().items() if record.path and self.splits]
        return replace(self, records=present, splits=splits)

    def record_splits(self) -> dict[Record, Splits]:
        return dict(zip(self.records, self.splits or [frozenset()] * len(self.records), strict=True))

    def main_splits(self) -> dict[Record, str]:
        """Return the split that each record is used in."""
        return {record: main_split(own) or TRAIN for record, own in self.record_splits().items()}

    def summary(self) -> str:
        counts = self.box_counts()
        per_class = ", ".join(f"{name} {counts[name]:,}" for name in self.classes)
        if self.records and isinstance(self.records[0], Patch):
            return f"{counted(len(self.records), 'image')} ({per_class})"
        undamaged = sum(not len(record) for record in self.records)
        return (
            f"{counted(len(self.records), 'image')} ({undamaged:,} without damage), "
            f"{counted(counts.total(), 'box', 'boxes')} ({per_class or 'no class'})"
        )

    def notes(self) -> list[str]:
        """Return a line for everything that was changed or left out."""
        labels = [
            f"{name} {count:,} ({self.left_out_examples[name]})"
            for name, count in sorted(self.left_out_labels.items())
        ]
        shown = ", ".join(labels[:_LABELS_SHOWN] + (["and more"] if labels[_LABELS_SHOWN:] else []))
        left_out = [f"boxes left out, not among the classes: {shown}"] if labels else []
        return left_out + self.load_report.lines()


def _with_classes(record: Record, classes: Sequence[str]) -> Record:
    kept = record.with_classes(classes)
    if len(kept) == len(record):
        return kept
    objects = zip(record.names, record.boxes.tolist(), strict=True)
    return replace(kept, left_out=(*record.left_out, *(each for each in objects if each[0] not in classes)))


def in_order(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names once each and sorted, with ids by their value."""
    return tuple(sorted(set(names), key=lambda name: (len(name) if name.isdecimal() else 0, name)))
