"""How the splits of a data set compare, as the plain values of audit.json."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from roaddet.core.boxes import areas
from roaddet.core.challenge import country_of
from roaddet.core.console import counted
from roaddet.core.labelled import Record
from roaddet.data.audit.findings import Findings
from roaddet.data.dataset import Dataset
from roaddet.data.splits.named import Splits, main_split
from roaddet.formats.split_names import SPLITS, TEST, TRAIN, VAL

# Two shares differ notably if they are this far apart, and too far for chance.
_NOTABLE_GAP = 0.2
_STANDARD_ERRORS = 2.58  # p < 0.01
_NOTABLE_SIZE_RATIO = 2
_NAMES_SHOWN = 8


def compare_splits(dataset: Dataset, splits: Mapping[Record, Splits], enough_boxes: int) -> Findings:
    """Describe each split, and warn of what would spoil scores. A class needs `enough_boxes` to be scored."""
    used_in = {record: main_split(own) or TRAIN for record, own in splits.items()}
    subsets = {
        name: dataset.with_records(records)
        for name in SPLITS
        if (records := [record for record in dataset.records if used_in[record] == name])
    }
    is_split = any(splits.values())
    return {
        "splits": {name: _describe(subset) for name, subset in subsets.items() if is_split},
        "split_warnings": [
            {"kind": kind, "split": split if is_split else None, "message": message}
            for kind, split, message in _warnings(subsets, enough_boxes, is_split)
        ],
    }


def _describe(subset: Dataset) -> Findings:
    counts, undamaged = subset.box_counts(), sum(not len(record) for record in subset.records)
    return {
        "images": len(subset.records),
        "undamaged_images": undamaged,
        "undamaged_share": undamaged / len(subset.records),
        "boxes": counts.total(),
        "classes": {name: counts[name] for name in subset.classes},
    }


def _warnings(subsets: Mapping[str, Dataset], enough_boxes: int, is_split: bool) -> Iterator[tuple[str, ...]]:
    """Yield the kind, the split and the message of each."""
    labelled = {name: subset for name, subset in subsets.items() if subset.box_counts()}
    for name in (name for name in subsets if name not in labelled):
        images, where = counted(len(subsets[name].records), "image"), name if is_split else "The data set"
        yield "unlabelled", name, f"{where} has no box in its {images}, so it may be unlabelled."
    held_out = [name for name in (VAL, TEST) if name in labelled]
    for name in held_out if TRAIN in labelled else ():
        for difference in _differences(labelled[TRAIN], labelled[name], enough_boxes):
            yield "unlike", name, f"{name} is unlike train: {difference}."
    for name in held_out or labelled:
        counts, where = labelled[name].box_counts(), name if is_split else "all"
        rare = [f"{c} ({counts[c]})" for c in labelled[name].classes if counts[c] < enough_boxes]
        if rare:
            message = f"Too rare to score, with under {enough_boxes} boxes in {where}: {_listed(rare)}."
            yield "rare", name, message


def _differences(train: Dataset, other: Dataset, enough_boxes: int) -> Iterator[str]:
    if unseen := [name for name in other.box_counts() if name not in train.box_counts()]:
        yield f"train has no box of {_listed(unseen)}"
    damaged = [[record for record in subset.records if len(record)] for subset in (train, other)]
    for trait in (_lack_of_damage, _size, _country):
        usual, own = (Counter(map(trait, subset.records)) for subset in (train, other))
        yield from islice(_unlike_shares(usual, own, "images", len(train.records), len(other.records)), 1)
    # An image's boxes are not independent draws, so each class counts once an image.
    usual, own = (Counter(f"have {name}" for r in records for name in set(r.names)) for records in damaged)
    yield from _unlike_shares(usual, own, "damaged images", len(damaged[0]), len(damaged[1]))
    sizes = [np.concatenate([np.sqrt(areas(r.boxes) / (r.width * r.height)) for r in own]) for own in damaged]
    in_train, in_other = map(np.median, sizes)
    ratio = max(in_train / in_other, in_other / in_train)
    if min(map(len, sizes)) >= enough_boxes and ratio >= _NOTABLE_SIZE_RATIO:
        yield f"its median box spans {in_other:.0%} of the image, against {in_train:.0%}"


def _lack_of_damage(record: Record) -> str:
    return "" if len(record) else "have no damage"


def _size(record: Record) -> str:
    return f"are {record.width} x {record.height} px"


def _country(record: Record) -> str:
    return f"are from {country}" if (country := country_of(record.name)) else ""


def _unlike_shares(
    train: Counter[str], other: Counter[str], of: str, in_train: int, in_other: int
) -> Iterator[str]:
    """Test the two proportions of each trait, starting with those that `other` has most of."""
    for key in filter(None, sorted(train.keys() | other.keys(), key=lambda key: (-other[key], key))):
        usual, own = train[key] / in_train, other[key] / in_other
        pooled = (train[key] + other[key]) / (in_train + in_other)
        error = np.sqrt(pooled * (1 - pooled) * (1 / in_train + 1 / in_other))
        if abs(own - usual) >= max(_NOTABLE_GAP, _STANDARD_ERRORS * error):
            yield f"{own:.0%} of its {of} {key}, against {usual:.0%}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
