"""Reading a data set in whichever format its path holds."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Record
from roaddet.data import index_cache
from roaddet.data.checking import checked_records
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.layout import Listing, list_dataset, pair_by_stem
from roaddet.data.pseudo_labels import read_pseudo_labels
from roaddet.data.sources import LabelFinder
from roaddet.data.tally import Tally
from roaddet.data.yolo_layout import label_files, list_parts, names_files_above, names_in
from roaddet.formats import yolo_manifest


def read_dataset(
    path: Path,
    classes: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    parts: Sequence[str] = (),
    lenient: bool = False,
) -> Dataset:
    """Read a folder, a COCO or CVAT file, detections, or a YOLO manifest, whose `parts` are chosen.

    `classes` defaults to every label found, after `rename`. For YOLO labels without a names file, it names
    the ids, unless `rename` does. With `lenient`, unreadable files go into the tally.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    rename = rename or {}
    # The audit wants every detail of what is wrong, and the cache does not hold it.
    entry = index_cache.Entry(path, (classes, rename), is_enabled=path.is_dir() and not lenient)
    if cached := entry.load():
        return cached

    tally = Tally(broken=[] if lenient else None)
    id_names = None if any(name.isdecimal() for name in rename) else classes
    dataset = _read(path, parts, id_names, tally, entry).renamed(rename)
    if classes is None:
        found = dataset.box_counts()
        classes = [name for name in dataset.classes if name in found and not _is_negative_id(name)]
    dataset = dataset.with_classes(classes)
    entry.save(dataset)
    return dataset


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """One data set of several, joined by class name. Each image's name starts with its own set's."""
    if len(datasets) == 1:
        return datasets[0]
    by_numbers = [d for d in datasets if d.classes and all(name.isdecimal() for name in d.classes)]
    if by_numbers and len(by_numbers) < sum(bool(dataset.classes) for dataset in datasets):
        raise UserError(
            f"{by_numbers[0].source} has class ids but no names, so it cannot be merged by name. "
            "Name them with classes=[...] in id order, or with rename={0:D00,1:D10}."
        )
    classes = datasets[0].classes
    if any(dataset.classes != classes for dataset in datasets):
        classes = in_order([name for dataset in datasets for name in dataset.classes])
    homes = [absolute_path(d.source if d.source.is_dir() else d.source.parent) for d in datasets]
    # As few folders as tell the data sets apart.
    depth = next(n for n in itertools.count(1) if len({home.parts[-n:] for home in homes}) == len(set(homes)))
    broken: list[str] = []
    root, tally = Path(os.path.commonpath(homes)), Tally(broken=broken)
    records: dict[object, Record] = {}
    for dataset, home in zip(datasets, homes, strict=True):
        prefix = "/".join(home.parts[-depth:]).lstrip("/")
        for record in dataset.with_classes(classes).records:
            renamed = replace(record, name=f"{prefix}/{record.name}")
            if records.setdefault(record.path or renamed.name, renamed) is not renamed:
                tally.add("images left out, as an earlier data set has them", renamed.name)
        tally.remarks += dataset.tally.remarks
        tally.changes += dataset.tally.changes
        broken += dataset.tally.broken or []
    left_out = sum((dataset.left_out_labels for dataset in datasets), Counter[str]())
    examples = {name: image for dataset in datasets for name, image in dataset.left_out_examples.items()}
    return Dataset(root, list(records.values()), classes, tally, left_out, left_out_examples=examples)


def has_part(path: Path, part: str) -> bool:
    """Whether `path` is a YOLO manifest that names this part, apart from its training images."""
    if not _is_manifest(path):
        return False
    parts = yolo_manifest.read(path).parts
    return part in parts and parts[part] != parts.get("train")


def parts_of(dataset: Dataset, paths: Sequence[Path]) -> dict[Record, set[str]]:
    """Whether each record is for train, val or test: by the manifests among `paths`, else by its folders."""
    listed = defaultdict(set)
    for path in filter(_is_manifest, paths):
        manifest, home = yolo_manifest.read(path), absolute_path(path)
        for part in manifest.parts:
            with suppress(UserError):  # reading the data set has dealt with it
                for picture in list_parts(manifest, home, [part], Tally()).images:
                    listed[picture].add(part)

    def by_folder(record: Record) -> set[str]:
        return set(list(filter(None, map(yolo_manifest.part_named, record.name.split("/")[:-1])))[-1:])

    return {
        record: (record.path and listed.get(record.path)) or by_folder(record) for record in dataset.records
    }


def _read(
    path: Path, parts: Sequence[str], id_names: Sequence[str] | None, tally: Tally, entry: index_cache.Entry
) -> Dataset:
    absolute, finder = absolute_path(path), None
    if path.is_dir():
        listing = list_dataset(path)
        entry.watch(
            [
                listing.root,
                *listing.folders,
                *listing.images,
                *listing.others,
                *names_files_above(listing.root),
            ]
        )
        images = (finder := LabelFinder(listing, id_names, tally)).find()
    elif _is_manifest(path):
        manifest = yolo_manifest.read(absolute)
        listing = list_parts(manifest, absolute, parts, tally)
        pairs = pair_by_stem(listing, label_files(listing), tally)
        if not any(pairs.values()):
            raise UserError(f"Found no YOLO labels for the images that {path} names.")
        images = (finder := LabelFinder(listing, None, tally)).yolo(
            pairs, (names_in(manifest, absolute), path)
        )
    elif path.suffix.lower() in (".json", ".xml"):
        images = (finder := LabelFinder(_listing_around(absolute), None, tally)).whole_file(path)
    elif path.suffix.lower() == ".jsonl":
        images = read_pseudo_labels(path, tally)
    else:
        raise UserError(
            f"{path} is not a data set. Give a folder of images and labels, a COCO or CVAT file, a data.yaml "
            "or a detections.jsonl. Unpack an archive first."
        )
    if not images:
        raise UserError(tally.broken[0] if tally.broken else f"{path} lists no images.")
    records = checked_records(images, tally)
    _refuse_repeats(records, path)
    if finder is None:
        return Dataset(path, records, records[0].classes, tally)
    coco = finder.coco_files[0] if len(finder.coco_files) == 1 else None
    return Dataset(path, records, records[0].classes, tally, coco=coco, declared=finder.declared)


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() in yolo_manifest.SUFFIXES and path.is_file()


def _listing_around(label_file: Path) -> Listing:
    folder = label_file.parent
    return list_dataset(folder.parent if folder.name.lower() == "annotations" else folder)


def _refuse_repeats(records: Iterable[Record], path: Path) -> None:
    seen = set()
    for picture in filter(None, (record.path for record in records)):
        if picture in seen:
            raise UserError(
                f"The labels in {path} list {picture} twice. Give one file, with each image once."
            )
        seen.add(picture)


def _is_negative_id(name: str) -> bool:
    return name.startswith("-") and name[1:].isdecimal()
