"""Cross-validation folds of patches."""

import warnings

import numpy as np

from roaddet.core.errors import UserError
from roaddet.data.dataset import Dataset
from roaddet.tasks.classification.patches import patch_groups

Folds = list[tuple[np.ndarray, np.ndarray]]  # the rows to learn from, and those held out


def stratified_folds(patches: Dataset, count: int, seed: int, split_name: str) -> Folds:
    """Return `count` folds. The crops of one image and its near-duplicates stay together."""
    from sklearn.model_selection import StratifiedGroupKFold

    labels, groups = np.concatenate([patch.labels for patch in patches.records]), patch_groups(patches)
    if np.count_nonzero(np.bincount(labels) >= count) < 2 or len(set(groups.tolist())) < count:
        raise UserError(
            f"The {split_name} images are too few for {count} folds: two classes need {count} each."
        )
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of a rare class
        return list(splitter.split(labels, labels, groups))
