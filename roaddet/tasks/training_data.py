"""The training and validation sets that a run's settings describe."""

from collections import defaultdict
from itertools import compress
from pathlib import Path

import numpy as np

from roaddet.config.train import DataSettings
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import are_patches
from roaddet.data.loading import require_boxes
from roaddet.data.presets import PRESETS
from roaddet.data.splits import seeded
from roaddet.data.splits.named import main_split
from roaddet.engine.lifecycle.run_folder import DEMO_DATA
from roaddet.formats.split_names import TRAIN, VAL
from roaddet.tasks.contract import Task

# The modules that need scipy are imported late here, so that mistakes in labels do not wait for it.


def load_training_data(settings: DataSettings, run_folder: Path, task: Task) -> tuple[Dataset, Dataset]:
    train_path, val_path, classes = settings.train, settings.val, settings.classes
    if train_path is None and settings.name == "demo":
        train_path = run_folder / DEMO_DATA / "train"
        val_path = val_path or (None if settings.asks_for_a_split else run_folder / DEMO_DATA / "val")
    elif train_path is None:
        preset = PRESETS[settings.name]
        train_path, classes = preset.locate(settings.root), classes or preset.classes
        log(preset.summary(train_path))

    rename, splits = settings.rename, (TRAIN,) if val_path else (TRAIN, VAL)
    train = task.read(train_path, classes, "data.train", True, None, rename, splits)
    task.check_classes(train)
    require_boxes(train, "data.train")
    if val_path:
        val = task.read(val_path, classes, "data.val", True, train.classes, rename, (VAL,))
        train = _without_validation_images(train, require_boxes(val, "data.val"))
    elif any(train.splits) and not settings.asks_for_a_split:
        train, val = _own_splits(train, settings, keep_classes=classes is not None)
    else:
        if any(train.splits):
            log("data.train: train and val are pooled, to be split as asked")
        train, val = _split(train, settings)
    if settings.fraction < 1:
        train = seeded.subsample(train, settings.fraction, settings.seed)
    train, val = task.prepare_splits(train, val, settings)
    log(f"Training on {train.summary()}\nValidating on {val.summary()}")
    if lost := [name for name in val.box_counts() if name not in train.box_counts()]:
        log(f"No training image has {', '.join(lost)}, so the model cannot learn it.")
    return train, val


def _own_splits(dataset: Dataset, settings: DataSettings, keep_classes: bool) -> seeded.TrainAndVal:
    """Return the data's own train and val. Merged data sets that have no val give their share to each."""
    records = defaultdict(list)
    for record, own in dataset.record_splits().items():
        records[main_split(own)].append(record)
    damaged = [record for record in records[None] if len(record) and not record.is_model_labelled]
    if len(damaged) * settings.val_fraction >= 1:
        train, val = _split(dataset.with_records(records.pop(None)), settings)
        records[TRAIN] += train.records
        records[VAL] += val.records
    elif settings.changes_val_fraction:
        log("data.val_fraction is not used, as data.train has its own val split. data.fold=0 splits it anew.")
    if settings.seed and None in records:  # nothing was split
        log("data.seed does not change the validation images, as data.train has its own val split.")
    train, val = dataset.with_records(records[TRAIN] + records[None]), dataset.with_records(records[VAL])
    for name, split in ((TRAIN, train), (VAL, val)):
        if not split.box_counts():
            raise UserError(
                f"The {name} split of data.train={dataset.source} has no box. "
                "Label it, or give a labelled split's own folder as data.train."
            )
    if not keep_classes:
        learnt = train.box_counts()
        train = train.with_classes([name for name in train.classes if name in learnt])
        if not are_patches(val):
            val = val.with_classes(train.classes)
            for name, count in val.left_out_labels.items():
                log(f"data.train: val's boxes of {name} are left out, as train has none: {count:,}")
    return train, require_boxes(val, "data.train")


def _split(dataset: Dataset, settings: DataSettings) -> seeded.TrainAndVal:
    """Hold out images for validation, but never model-labelled ones."""
    is_hand_labelled = np.array([not record.is_model_labelled for record in dataset.records])
    if not is_hand_labelled.any():
        raise UserError(
            f"data.train={dataset.source} holds only a model's labels, which cannot score a model. "
            "Give data.val, or add labelled images to data.train."
        )
    labelled = dataset.with_records(list(compress(dataset.records, is_hand_labelled)))
    if settings.val_country:
        train, val = seeded.leave_out_country(dataset, settings.val_country)
        val = val.with_records([record for record in val.records if not record.is_model_labelled])
        return train, require_boxes(val, "data.val_country")
    groups = near_duplicate_groups(dataset, subsets=2 if settings.fold is None else settings.folds)
    own_groups = None if groups is None else np.unique(groups[is_hand_labelled], return_inverse=True)[1]
    if settings.fold is None:
        _, val = seeded.split(labelled, settings.val_fraction, settings.seed, own_groups)
    else:
        _, val = seeded.fold(labelled, settings.fold, settings.folds, settings.seed, own_groups)
    held_out = set(val.records)
    is_val = np.array([record in held_out for record in dataset.records])
    is_like_val = is_val if groups is None else np.isin(groups, groups[is_val])
    if copies := np.count_nonzero(is_like_val & ~is_val):
        log(f"data.train: model-labelled near-duplicates of validation images left out: {copies:,}")
    return dataset.with_records(list(compress(dataset.records, ~is_like_val))), val


def near_duplicate_groups(dataset: Dataset, subsets: int) -> np.ndarray | None:
    """Return each image's group, or None if the groups are too few to fill so many `subsets`."""
    from roaddet.data.images.duplicates import duplicate_groups, read_fingerprint

    fingerprints = []
    with ProgressBar("Looking for near-duplicates", len(dataset.records)) as bar:
        for fingerprint in map_ahead(read_fingerprint, dataset.records):
            fingerprints.append(fingerprint)
            bar.advance()
    groups = duplicate_groups(dataset.records, np.stack(fingerprints))
    sizes = np.bincount(groups)
    if seeded.damaged_group_count(dataset, groups) < subsets and sizes.max() > 1:
        log("data.train: the images are too alike to keep near-duplicates apart, so the scores will flatter.")
        return None
    if sizes.max() > 1:
        shared = sizes[sizes > 1].tolist()
        in_groups = f"{counted(sum(shared), 'image')} in {counted(len(shared), 'group')}"
        log(f"data.train: near-duplicates, each group kept on one side of the split: {in_groups}")
    return groups


def _without_validation_images(train: Dataset, val: Dataset) -> Dataset:
    rest = seeded.without_images_of(train, val)
    if not rest.records:
        log("Every training image is in data.val too, so the scores say nothing about new images.")
        return train
    if shared := len(train.records) - len(rest.records):
        log(f"data.train: images left out, since they are in data.val: {shared:,}")
    return rest
