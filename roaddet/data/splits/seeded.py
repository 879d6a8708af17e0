"""Seeded splits of a data set."""

from collections.abc import Sequence

import numpy as np

from roaddet.core.challenge import country_of, country_or_other
from roaddet.core.errors import UserError, did_you_mean
from roaddet.data.dataset import Dataset

TrainAndVal = tuple[Dataset, Dataset]


def split(dataset: Dataset, val_fraction: float, seed: int, groups: np.ndarray | None = None) -> TrainAndVal:
    """Give train and val each its share of every class and country. Records of one group stay together."""
    return _divided(dataset, _deal(dataset, [1 - val_fraction, val_fraction], seed, groups) == 1)


def fold(
    dataset: Dataset, number: int, count: int, seed: int, groups: np.ndarray | None = None
) -> TrainAndVal:
    """Hold out one fold, as `split` does. The numbers from 0 to `count` - 1 hold out each record once."""
    return _divided(dataset, _deal(dataset, [1 / count] * count, seed, groups) == number)


def leave_out_country(dataset: Dataset, country: str) -> TrainAndVal:
    """Hold out one country. `China` stands for both of its cameras."""
    countries = [country_or_other(record.name) for record in dataset.records]
    held_out = np.array([country.lower() in (name.lower(), name.lower().split("_")[0]) for name in countries])
    if not held_out.any() or held_out.all():
        known = sorted(set(countries))
        raise UserError(
            f"data.val_country={country} must leave images on both sides. By their RDD file names, those of "
            f"{dataset.source} are from {', '.join(known)}.{did_you_mean(country, set(known) - {country})}"
        )
    return _divided(dataset, held_out)


def damaged_group_count(dataset: Dataset, groups: np.ndarray) -> int:
    return len({group for group, record in zip(groups.tolist(), dataset.records, strict=True) if len(record)})


def subsample(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """Return a random share. For one seed, each share holds all smaller ones."""
    ranks = np.random.default_rng(seed).permutation(len(dataset.records))
    return _subset(dataset, ranks < max(1, round(len(ranks) * fraction)))


def without_images_of(dataset: Dataset, other: Dataset) -> Dataset:
    taken = {record.path.resolve() for record in other.records if record.path}
    return _subset(dataset, np.array([not r.path or r.path.resolve() not in taken for r in dataset.records]))


def _deal(dataset: Dataset, shares: Sequence[float], seed: int, groups: np.ndarray | None) -> np.ndarray:
    """Return the split of each record. A group goes where it has room, and its contents are most lacking."""
    groups = np.arange(len(dataset.records)) if groups is None else groups
    if damaged_group_count(dataset, groups) < len(shares):
        raise UserError(
            f"{dataset.source} has too few images with boxes for {len(shares)} splits. Give data.val."
        )
    features = _features(dataset)
    contents = np.zeros((groups.max() + 1, features.shape[1]))
    np.add.at(contents, groups, features)
    totals = contents.sum(axis=0).clip(min=1)
    weights = contents / totals**2
    sizes, room = np.bincount(groups), np.multiply(shares, len(groups)).round()
    order = np.random.default_rng(seed).permutation(len(contents))
    # Large groups and rare classes go first, while every split has room and the rest can even things out.
    rarest = np.where(contents > 0, totals, np.inf).min(axis=1)
    order = order[np.lexsort([rarest[order], -np.log2(sizes.clip(min=4)).astype(int)[order]])]

    dealt, split_of = np.zeros((len(shares), len(totals))), np.zeros(len(contents), int)
    for group in order:
        fullness = (dealt + contents[group] / 2) @ weights[group] / shares
        split_of[group] = number = np.lexsort([fullness, (sizes[group] - room).clip(min=0)])[0]
        dealt[number] += contents[group]
        room[number] -= sizes[group]
    damaged = [group for group in order if contents[group, : len(dataset.classes)].any()]
    for number in set(range(len(shares))).difference(split_of[damaged]):
        richest = np.bincount(split_of[damaged]).argmax()
        split_of[next(group for group in damaged[::-1] if split_of[group] == richest)] = number
    return split_of[groups]


def _features(dataset: Dataset) -> np.ndarray:
    """Return for each record its boxes of each class, whether it is undamaged, and its country."""
    boxes = np.array([np.bincount(r.labels, minlength=len(dataset.classes)) for r in dataset.records])
    countries = np.array([country_of(record.name) or "" for record in dataset.records])
    return np.column_stack([boxes, ~boxes.any(axis=1), countries[:, None] == np.unique(countries)])


def _divided(dataset: Dataset, held_out: np.ndarray) -> TrainAndVal:
    return _subset(dataset, ~held_out), _subset(dataset, held_out)


def _subset(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    return dataset.with_records([dataset.records[index] for index in np.flatnonzero(chosen).tolist()])
