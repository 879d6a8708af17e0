"""A data set, and the tally of what was changed or left out while reading it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from roaddet.core.console import counted
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.formats.coco import CocoLabels

_EXAMPLES_SHOWN = 2


@dataclass
class Tally:
    """Counts by reason, each with the first few files as examples, and remarks on choices that were made."""

    remarks: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, example: str, count: int = 1) -> None:
        if count:
            self.counts[reason] += count
            if len(self.examples[reason]) < _EXAMPLES_SHOWN and example not in self.examples[reason]:
                self.examples[reason].append(example)

    def lines(self) -> list[str]:
        return self.remarks + [
            f"{reason}: {count:,} ({', '.join(self.examples[reason])})"
            for reason, count in self.counts.items()
        ]


@dataclass(frozen=True)
class Dataset:
    """Records whose labels all index `classes`."""

    source: Path
    records: Sequence[Record]
    classes: tuple[str, ...]
    tally: Tally = field(default_factory=Tally)
    left_out_labels: Counter[str] = field(default_factory=Counter)
    coco: CocoLabels | None = None  # the ids, where one COCO file holds the labels

    def box_counts(self) -> Counter[str]:
        return Counter(name for record in self.records for name in record.names)

    def with_classes(self, classes: Sequence[str]) -> "Dataset":
        """Other labels are left out and counted. An image that loses all its boxes stays, as background."""
        others = Counter({name: count for name, count in self.box_counts().items() if name not in classes})
        records = [record.with_classes(classes) for record in self.records]
        return Dataset(
            self.source, records, tuple(classes), self.tally, self.left_out_labels + others, self.coco
        )

    def with_records(self, records: Sequence[Record]) -> "Dataset":
        """A part of this data set. What reading it changed is told of the whole, not of each part."""
        return Dataset(self.source, records, self.classes)

    def with_pictures(self) -> "Dataset":
        """Without the records whose picture is missing."""
        present = [record for record in self.records if record.path is not None]
        if not present:
            raise UserError(
                f"{self.source} has labels, but no pictures: {self.records[0].name} was not found."
            )
        for record in self.records:
            if record.path is None:
                self.tally.add("labelled images left out, picture not found", record.name)
        return Dataset(self.source, present, self.classes, self.tally, self.left_out_labels, self.coco)

    def summary(self) -> str:
        counts = self.box_counts()
        per_class = ", ".join(f"{name} {counts[name]:,}" for name in self.classes)
        undamaged = sum(not len(record) for record in self.records)
        return (
            f"{counted(len(self.records), 'image')} ({undamaged:,} without damage), "
            f"{counted(counts.total(), 'box', 'boxes')} ({per_class or 'no class'})"
        )

    def notes(self) -> list[str]:
        """Everything that was changed or left out."""
        labels = ", ".join(f"{name} {count:,}" for name, count in sorted(self.left_out_labels.items()))
        return ([f"boxes left out, not among the classes: {labels}"] if labels else []) + self.tally.lines()
