"""Showing the images of rare classes more often."""

from collections.abc import Sequence

import numpy as np

from roaddet.core.labelled import Record

# A mistyped label on one image must not have that image learnt by heart.
_LARGEST_WEIGHT = 5.0


def rare_class_weights(records: Sequence[Record], power: float) -> np.ndarray:
    """Repeat-factor sampling (Gupta et al. 2019): each image counts for its rarest class, and at least once.

    A class that is in a quarter as many images as the commonest has the weight `4 ** power`.
    """
    has_class = np.zeros((len(records), len(records[0].classes)), bool)
    for row, record in zip(has_class, records, strict=True):
        row[record.labels] = True
    counts = has_class.sum(axis=0).clip(min=1)
    return (has_class * (counts.max() / counts) ** power).max(axis=1).clip(1, _LARGEST_WEIGHT)
