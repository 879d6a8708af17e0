"""Loading a command's data: reading and merging the paths of a key, and logging what that changed."""

from dataclasses import replace
from pathlib import Path

from roaddet.core.console import log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import as_tuple
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import UNDAMAGED
from roaddet.data.loaders.class_folders import has_class_folders, read_class_folders
from roaddet.data.merging import merge
from roaddet.data.reading import read_dataset
from roaddet.data.splits.named import Splits
from roaddet.formats.split_names import TRAIN, VAL


def load_dataset(
    paths: Path | tuple[Path, ...],
    classes: tuple[str, ...] | None,
    key: str,
    need_images: bool,
    default: tuple[str, ...] | None = None,
    rename: tuple[tuple[str, str], ...] = (),
    splits: tuple[str, ...] = (),
    lenient: bool = False,
) -> Dataset:
    """Read and merge `paths`, and log what was changed or left out.

    `key` is the setting that gave `paths`. Unlike `classes`, `default` classes never name YOLO ids.
    """
    require_existing(paths, key)
    datasets = [read_dataset(path, classes, dict(rename), splits, lenient) for path in as_tuple(paths)]
    dataset = _merge(datasets, splits)
    path, labels = dataset.source, [*dataset.box_counts(), *dataset.left_out_labels]
    for old, _ in rename:
        if old not in dataset.load_report.renamed:
            log(f"{key}: no label is called {old}, so none is renamed.{did_you_mean(old, labels)}")
    if classes is None and default is not None:
        dataset = dataset.with_classes(default)
    if need_images:
        dataset = dataset.with_images()

    counts, others = dataset.box_counts(), sorted(dataset.left_out_labels)
    notes = dataset.notes()
    for name in dataset.classes:
        if name not in counts:
            if meant := [label for label in others if _as_it_looks(label) == _as_it_looks(name)]:
                raise UserError(f"{path} has no class {name}. Did you mean {meant[0]}?")
            notes.append(f"no box has the class {name}.{did_you_mean(name, others)}")
    if others and not counts:
        wanted = ", ".join(dataset.classes) or "any class"
        message = f"{path} has no box of {wanted}. Its labels are {', '.join(others[:20])}."
        if any(map(str.isdecimal, others)):
            message += " Name these ids in order with classes=[...], or with rename={0:D00}."
        raise UserError(message)
    for note in notes:
        log(f"{key}: {note}")
    return dataset


def load_classification_dataset(
    paths: Path | tuple[Path, ...],
    classes: tuple[str, ...] | None,
    key: str,
    need_images: bool = True,
    default: tuple[str, ...] | None = None,
    rename: tuple[tuple[str, str], ...] = (),
    splits: tuple[str, ...] = (),
) -> Dataset:
    """Load a classifier's data: folders of classes, or boxes that are yet to be cut out."""
    require_existing(paths, key)
    kinds = set(map(has_class_folders, as_tuple(paths)))
    if len(kinds) > 1:
        raise UserError(
            f"{key} mixes class folders and boxes. `roaddet convert format=crops` cuts the boxes out."
        )
    if not kinds.pop():
        classes, default = (
            names and tuple(n for n in names if n != UNDAMAGED) for names in (classes, default)
        )
        return load_dataset(paths, classes, key, need_images, default, rename, splits)
    dataset = _merge([read_class_folders(path, splits) for path in as_tuple(paths)], splits)
    for old in (old for old, _ in rename if old not in dataset.classes):
        log(f"{key}: no folder is called {old}, so none is renamed.{did_you_mean(old, dataset.classes)}")
    dataset = dataset.renamed(dict(rename))
    for name in classes or ():
        if name not in dataset.classes:
            raise UserError(f"{dataset.source} has no folder {name}.{did_you_mean(name, dataset.classes)}")
    for note in dataset.notes():
        log(f"{key}: {note}")
    dataset = dataset.with_classes(classes or dataset.classes)
    kept = {patch: own for patch, own in dataset.record_splits().items() if len(patch)}
    chosen = dataset.with_records(list(kept))
    return replace(chosen, splits=list(kept.values()), other_splits=dataset.other_splits)


def load_for_audit(
    source: Path | tuple[Path, ...],
    val: Path | tuple[Path, ...] | None,
    classes: tuple[str, ...] | None,
    rename: tuple[tuple[str, str], ...],
) -> tuple[Dataset, dict[Record, Splits]]:
    """Return all images, and the splits that each is in. Unreadable files go into the load report."""

    def load(paths: Path | tuple[Path, ...], key: str, *splits: str) -> Dataset:
        return load_dataset(paths, classes, key, False, None, rename, splits, lenient=True)

    if not val:
        dataset = load(source, "source")
        return dataset, dataset.record_splits()
    halves = {TRAIN: load(source, "source", TRAIN), VAL: load(val, "val", VAL)}
    images = {split: {record.path for record in half.records} for split, half in halves.items()}
    dataset = merge(list(halves.values()))
    return dataset, {r: frozenset(s for s in images if r.path in images[s]) for r in dataset.records}


def _merge(datasets: list[Dataset], splits: tuple[str, ...]) -> Dataset:
    return merge(list(map(_for_training, datasets)) if TRAIN in splits else datasets)


def _for_training(dataset: Dataset) -> Dataset:
    """Keep the splits only of a data set with both train and val. Others are split later."""
    used_in = list(dataset.main_splits().values())
    if len(set(used_in)) < 2:
        return replace(dataset, splits=())
    if not dataset.records[0].is_model_labelled:
        return replace(dataset, splits=[frozenset([split]) for split in used_in])
    dataset.load_report.add("model-labelled images of val left out", dataset.source.name, used_in.count(VAL))
    records = [r for r, split in zip(dataset.records, used_in, strict=True) if split == TRAIN]
    return replace(dataset, records=records, splits=())


def require_existing(paths: Path | tuple[Path, ...] | None, key: str) -> None:
    if missing := [path for path in as_tuple(paths) if not path.exists()]:
        raise UserError(f"{key}={missing[0]} does not exist.")


def require_boxes(dataset: Dataset, key: str) -> Dataset:
    if not any(len(record) for record in dataset.records):
        raise UserError(f"{key}={dataset.source} has no usable box.")
    return dataset


def _as_it_looks(name: str) -> str:
    return name.casefold().replace("o", "0")
