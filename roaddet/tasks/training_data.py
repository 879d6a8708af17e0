"""The training and validation sets that a run's settings describe."""

from collections import Counter, defaultdict
from itertools import compress
from pathlib import Path

import numpy as np

from roaddet.config.train import DataSettings
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.metadata import TaskName
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.balance import resampled
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import are_patches, as_patches
from roaddet.data.loading import load_classification_dataset, load_dataset, require_boxes
from roaddet.data.presets import PRESETS
from roaddet.data.splits import seeded
from roaddet.data.splits.named import main_split
from roaddet.engine.run_folder import DEMO_DATA
from roaddet.formats.split_names import TRAIN, VAL

# The modules that need scipy are imported late here, so that mistakes in labels do not wait for it.


def load_training_data(
    settings: DataSettings, run_folder: Path, task: TaskName = "detection"
) -> tuple[Dataset, Dataset]:
    train_path, val_path, classes = settings.train, settings.val, settings.classes
    if train_path is None and settings.name == "demo":
        train_path = run_folder / DEMO_DATA / "train"
        val_path = val_path or (None if settings.asks_for_a_split else run_folder / DEMO_DATA / "val")
    elif train_path is None:
        preset = PRESETS[settings.name]
        train_path, classes = preset.locate(settings.root), classes or preset.classes
        log(preset.summary(train_path))

    rename, parts = settings.rename, (TRAIN,) if val_path else (TRAIN, VAL)
    read = load_classification_dataset if task == "classification" else load_dataset
    train = read(train_path, classes, "data.train", True, None, rename, parts)
    if task == "classification" and len(train.classes) < 1 + are_patches(train):
        raise UserError(
            f"data.train={train.source} has only the class {', '.join(train.classes) or 'undamaged'}. "
            "A classifier needs a folder of images for each of two classes or more."
        )
    require_boxes(train, "data.train")
    if val_path:
        val = read(val_path, classes, "data.val", True, train.classes, rename, (VAL,))
        train = _without_validation_images(train, require_boxes(val, "data.val"))
    elif any(train.splits) and not settings.asks_for_a_split:
        train, val = _own_splits(train, settings, keep_classes=classes is not None)
    else:
        if any(train.splits):
            log("data.train: train and val are pooled, to be split as asked")
        train, val = _split(train, settings)
    if settings.fraction < 1:
        train = seeded.subsample(train, settings.fraction, settings.seed)
    if task == "classification":
        return _as_patches(train, val, settings)
    if settings.quality:
        train = _with_quality_control(train)
    box_counts = train.box_counts()
    if not box_counts:
        raise UserError("No box is left to train on. Raise data.fraction, or check data.val.")
    log(f"Training on {train.summary()}\nValidating on {val.summary()}")
    if lost := [name for name in val.box_counts() if name not in box_counts]:
        log(f"No training image has {', '.join(lost)}, so the model cannot learn it.")
    return train, val


def _own_splits(dataset: Dataset, settings: DataSettings, keep_classes: bool) -> seeded.TrainAndVal:
    """Return the data's own train and val. Merged data sets that have no val give their share to each."""
    records = defaultdict(list)
    for record, own in dataset.record_splits().items():
        records[main_split(own)].append(record)
    damaged = [record for record in records[None] if len(record) and not record.is_model_labelled]
    if len(damaged) * settings.val_fraction >= 1:
        for split, part in zip(
            (TRAIN, VAL), _split(dataset.with_records(records.pop(None)), settings), strict=True
        ):
            records[split] += part.records
    elif settings.changes_val_fraction:
        log("data.val_fraction is not used, as data.train has its own val split. data.fold=0 splits it anew.")
    train, val = dataset.with_records(records[TRAIN] + records[None]), dataset.with_records(records[VAL])
    for name, part in ((TRAIN, train), (VAL, val)):
        if not part.box_counts():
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


def _as_patches(train: Dataset, val: Dataset, settings: DataSettings) -> seeded.TrainAndVal:
    """Crops are cut after the split, so that those of one image stay together."""
    train, val = as_patches(train), as_patches(val)
    if missing := [name for name in train.classes if name not in train.box_counts()]:
        raise UserError(f"No training image has the class {missing[0]}. Add some, or set data.classes=[...].")
    if unknown := [name for name in val.box_counts() if name not in train.classes]:
        raise UserError(
            f"data.val has the class {unknown[0]}, which data.train lacks."
            f"{did_you_mean(unknown[0], train.classes)}"
        )
    if settings.balance == "undersample":
        train = train.with_records(
            [train.records[n] for n in resampled(train.records, "undersample", settings.seed)]
        )
    val = val.with_classes(train.classes)
    if len(val.box_counts()) == 1 and settings.val is None and len(val.records) > len(val.classes):
        raise UserError(
            f"The split leaves only {val.records[0].names[0]} to validate on: the other classes have "
            "too few images, or only like ones. Add some, or give data.val."
        )
    if unscored := [name for name in val.classes if name not in val.box_counts()]:
        log(f"No validation image has {', '.join(unscored)}, so the scores leave it out.")
    log(f"Training on {train.summary()}\nValidating on {val.summary()}")
    return train, val


def patch_groups(dataset: Dataset) -> np.ndarray:
    """A number for each patch, which the crops of one image and its near-duplicates share."""
    images = {patch.path: patch for patch in dataset.records}
    groups = _duplicate_groups(dataset.with_records(list(images.values())), parts=2)
    numbers = dict(zip(images, range(len(images)) if groups is None else groups.tolist(), strict=True))
    return np.array([numbers[patch.path] for patch in dataset.records])


def _split(dataset: Dataset, settings: DataSettings) -> seeded.TrainAndVal:
    """Hold out images for validation, but never model-labelled ones."""
    is_true = np.array([not record.is_model_labelled for record in dataset.records])
    if not is_true.any():
        raise UserError(
            f"data.train={dataset.source} holds only a model's labels, which cannot score a model. "
            "Give data.val, or add labelled images to data.train."
        )
    labelled = dataset.with_records(list(compress(dataset.records, is_true)))
    if settings.val_country:
        train, val = seeded.leave_out_country(dataset, settings.val_country)
        val = val.with_records([record for record in val.records if not record.is_model_labelled])
        return train, require_boxes(val, "data.val_country")
    groups = _duplicate_groups(dataset, parts=2 if settings.fold is None else settings.folds)
    own_groups = None if groups is None else np.unique(groups[is_true], return_inverse=True)[1]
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


def _duplicate_groups(dataset: Dataset, parts: int) -> np.ndarray | None:
    from roaddet.data.images.duplicates import duplicate_groups, read_fingerprint

    fingerprints = []
    with ProgressBar("Looking for near-duplicates", len(dataset.records)) as bar:
        for fingerprint in map_ahead(read_fingerprint, dataset.records):
            fingerprints.append(fingerprint)
            bar.advance()
    groups = duplicate_groups(dataset.records, np.stack(fingerprints))
    sizes = np.bincount(groups)
    if seeded.damaged_group_count(dataset, groups) < parts and sizes.max() > 1:
        log("data.train: the images are too alike to keep near-duplicates apart, so the scores will flatter.")
        return None
    if sizes.max() > 1:
        in_groups = f"{counted(sizes[sizes > 1].sum(), 'image')} in {counted((sizes > 1).sum(), 'group')}"
        log(f"data.train: near-duplicates, each group kept on one side of the split: {in_groups}")
    return groups


def _with_quality_control(train: Dataset) -> Dataset:
    from roaddet.data.audit.inspection import inspect, judge_all

    with ProgressBar("Measuring quality", len(train.records)) as bar:
        inspection = inspect(train.records, bar.advance)
    if inspection.unreadable:
        raise UserError(inspection.unreadable[0])
    judged = list(zip(inspection.records, judge_all(inspection), strict=True))
    counts = Counter(verdict.action for _, verdict in judged)
    dropped = [record for record, verdict in judged if verdict.action == "drop"]
    lost = f" with {counted(sum(map(len, dropped)), 'box', 'boxes')} ({dropped[0].name})" if dropped else ""
    log(
        f"data.quality: kept {counts['keep']:,}, restored {counts['restore']:,}, "
        f"dropped {len(dropped):,}{lost}"
    )
    kept = [record for record, verdict in judged if verdict.action != "drop"]
    restorations = {r.name: v.restoration for r, v in judged if v.action == "restore" and v.restoration}
    return Dataset(train.source, kept, train.classes, restorations=restorations)


def _without_validation_images(train: Dataset, val: Dataset) -> Dataset:
    rest = seeded.without_images_of(train, val)
    if not rest.records:
        log("Every training image is in data.val too, so the scores say nothing about new images.")
        return train
    if shared := len(train.records) - len(rest.records):
        log(f"data.train: images left out, since they are in data.val: {shared:,}")
    return rest
