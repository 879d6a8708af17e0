"""A classifier's training and validation sets, whose records are patches."""

import numpy as np

from roaddet.config.train import DataSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.data.balance import resampled
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import as_patches
from roaddet.tasks.training_data import near_duplicate_groups


def cut_patches(train: Dataset, val: Dataset, settings: DataSettings) -> tuple[Dataset, Dataset]:
    """Cut the patches. This comes after the split, so that those of one image stay together."""
    train, val = as_patches(train), as_patches(val)
    if missing := [name for name in train.classes if name not in train.box_counts()]:
        raise UserError(f"No training image has the class {missing[0]}. Add some, or set data.classes=[...].")
    if unknown := [name for name in val.box_counts() if name not in train.classes]:
        raise UserError(
            f"data.val has the class {unknown[0]}, which data.train lacks."
            f"{did_you_mean(unknown[0], train.classes)}"
        )
    if settings.balance == "undersample":
        kept = resampled(train.records, "undersample", settings.seed)
        train = train.with_records([train.records[index] for index in kept])
    val = val.with_classes(train.classes)
    if len(val.box_counts()) == 1 and settings.val is None and len(val.records) > len(val.classes):
        raise UserError(
            f"The split leaves only {val.records[0].names[0]} to validate on: the other classes have "
            "too few images, or only like ones. Add some, or give data.val."
        )
    if unscored := [name for name in val.classes if name not in val.box_counts()]:
        log(f"No validation image has {', '.join(unscored)}, so the scores leave it out.")
    return train, val


def patch_groups(dataset: Dataset) -> np.ndarray:
    """Return a number for each patch, which the crops of one image and its near-duplicates share."""
    images = {patch.path: patch for patch in dataset.records}
    groups = near_duplicate_groups(dataset.with_records(list(images.values())), subsets=2)
    numbers = dict(zip(images, range(len(images)) if groups is None else groups.tolist(), strict=True))
    return np.array([numbers[patch.path] for patch in dataset.records])
