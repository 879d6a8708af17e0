"""Seeded parts of a data set."""

import numpy as np

from roaddet.core.errors import UserError
from roaddet.data.dataset import Dataset


def split(dataset: Dataset, val_fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation parts, each with its share of the damaged images."""
    damaged = np.array([len(record) > 0 for record in dataset.records])
    if damaged.sum() < 2:
        raise UserError(f"{dataset.source} has too few images with boxes to split. Give data.val.")
    rng = np.random.default_rng(seed)
    held_out = np.zeros(len(damaged), bool)
    for group, at_least in ((np.flatnonzero(damaged), 1), (np.flatnonzero(~damaged), 0)):
        count = np.clip(round(len(group) * val_fraction), at_least, len(group) - at_least)
        held_out[rng.permutation(group)[:count]] = True
    return _part(dataset, ~held_out), _part(dataset, held_out)


def subsample(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """A random share. For one seed, each share holds all smaller ones."""
    ranks = np.random.default_rng(seed).permutation(len(dataset.records))
    return _part(dataset, ranks < max(1, round(len(ranks) * fraction)))


def without_images_of(dataset: Dataset, other: Dataset) -> Dataset:
    taken = {record.path.resolve() for record in other.records if record.path}
    return _part(dataset, np.array([not r.path or r.path.resolve() not in taken for r in dataset.records]))


def _part(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    return dataset.with_records([dataset.records[index] for index in np.flatnonzero(chosen).tolist()])
