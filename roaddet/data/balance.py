"""Showing the images of rare classes more often, and those without damage less."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from roaddet.core.labelled import Record

# A mistyped label on one image must not have that image learnt by heart.
_LARGEST_WEIGHT = 5.0


def repeat_factors(records: Sequence[Record], power: float, undamaged: float = 1.0) -> np.ndarray:
    """Return the weights of repeat-factor sampling (Gupta et al. 2019), by each image's rarest class.

    A class that is in a quarter as many images as the commonest has the weight `4 ** power`.
    """
    has_class = np.zeros((len(records), len(records[0].classes)), bool)
    for row, record in zip(has_class, records, strict=True):
        row[record.labels] = True
    counts = has_class.sum(axis=0).clip(min=1)
    factors = (has_class * (counts.max() / counts) ** power).max(axis=1).clip(1, _LARGEST_WEIGHT)
    return np.where(has_class.any(axis=1), factors, undamaged)


def inverse_frequencies(patches: Sequence[Record]) -> np.ndarray:
    """Return a weight for each class under which all count alike, and the patches average 1."""
    counts = np.bincount([patch.labels[0] for patch in patches], minlength=len(patches[0].classes))
    return len(patches) / np.count_nonzero(counts) / counts.clip(min=1)


def resampled(patches: Sequence[Record], how: Literal["oversample", "undersample"], seed: int) -> list[int]:
    """Return indices that give each class as many as the commonest has, or as the rarest."""
    labels, rng = np.array([patch.labels[0] for patch in patches]), np.random.default_rng(seed)
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    count = (max if how == "oversample" else min)(map(len, members))
    return sorted(np.concatenate([np.resize(own, count) for own in members]).tolist())
