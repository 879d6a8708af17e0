"""Joining several data sets by class name."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, common_folder
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.load_report import LoadReport


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Return one data set of several. Each image's name starts with its own set's."""
    if len(datasets) == 1:
        return datasets[0]
    by_numbers = [d for d in datasets if d.classes and all(name.isdecimal() for name in d.classes)]
    if by_numbers and len(by_numbers) < sum(bool(dataset.classes) for dataset in datasets):
        raise UserError(
            f"{by_numbers[0].source} has class ids but no names, so it cannot be merged by name. "
            "Name them with classes=[...] in id order, or with rename={0:D00,1:D10}."
        )
    classes = datasets[0].classes
    if any(dataset.classes != classes for dataset in datasets):
        classes = in_order([name for dataset in datasets for name in dataset.classes])
    homes = [absolute_path(d.source if d.source.is_dir() else d.source.parent) for d in datasets]
    # As few folders as tell the data sets apart.
    depth = next(n for n in itertools.count(1) if len({home.parts[-n:] for home in homes}) == len(set(homes)))
    broken: list[str] = []
    root = common_folder([home for home in homes if home.anchor == homes[0].anchor])
    load_report = LoadReport(broken=broken)
    records: dict[object, Record] = {}
    splits, other_splits = [], []
    labelled = {r.path for dataset in datasets for r in dataset.records if not r.is_model_labelled}
    for dataset, home in zip(datasets, homes, strict=True):
        prefix = "/".join(home.parts[-depth:]).lstrip("/")
        other_splits += [f"{prefix}/{name}" for name in dataset.other_splits]
        for record, own in dataset.with_classes(classes).record_splits().items():
            renamed = replace(record, name=f"{prefix}/{record.name}")
            if record.is_model_labelled and record.path in labelled:
                load_report.add(
                    "model-labelled images left out, as another data set labels them", renamed.name
                )
            elif records.setdefault(record.path or renamed.name, renamed) is not renamed:
                load_report.add("images left out, as an earlier data set has them", renamed.name)
            else:
                splits.append(own)
        load_report.remarks += dataset.load_report.remarks
        load_report.changes += dataset.load_report.changes
        load_report.renamed |= dataset.load_report.renamed
        broken += dataset.load_report.broken or []
    left_out = sum((dataset.left_out_labels for dataset in datasets), Counter[str]())
    examples = {name: image for dataset in datasets for name, image in dataset.left_out_examples.items()}
    merged = Dataset(root, list(records.values()), classes, load_report, left_out, left_out_examples=examples)
    return replace(merged, splits=splits if any(splits) else (), other_splits=other_splits)
