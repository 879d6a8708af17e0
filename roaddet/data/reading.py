"""Reading a data set in whichever format its path holds."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.layout.listing import Listing, list_dataset
from roaddet.data.layout.pairing import pair_by_stem
from roaddet.data.layout.yolo import (
    label_files,
    list_places,
    names_files_above,
    places_of,
    row_meaning,
)
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders import index_cache
from roaddet.data.loaders.checking import checked_records
from roaddet.data.loaders.pseudo_labels import read_pseudo_labels
from roaddet.data.loaders.sources import COLOUR_NAMES, Candidate, LabelFinder
from roaddet.data.splits.assignment import assign_splits
from roaddet.data.splits.lists import (
    SplitLists,
    files_in_list,
    home_of_list,
    listed_by_manifest,
    read_split_lists,
)
from roaddet.data.splits.named import Splits, choose
from roaddet.formats import yolo_manifest
from roaddet.formats.split_names import SPLITS, TRAINVAL, parse_split_name


def read_dataset(
    path: Path,
    classes: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    splits: Sequence[str] = (),
    lenient: bool = False,
) -> Dataset:
    """Read a folder, a COCO or CVAT file, detections, a YOLO manifest or a list of pictures.

    Of a data set with splits, only `splits` are read, or all if none is given.
    `classes` defaults to every label found, after `rename`. For YOLO labels without a names file, it names
    the ids, unless `rename` does. With `lenient`, unreadable files go into the tally.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    rename = rename or {}
    # The audit wants every detail of what is wrong, and the cache does not hold it.
    entry = index_cache.Entry(path, (classes, rename, splits), is_enabled=path.is_dir() and not lenient)
    if cached := entry.load():
        return cached

    load_report = LoadReport(broken=[] if lenient else None)
    id_names = None if any(name.isdecimal() for name in rename) else classes
    dataset = _read(path, splits, id_names, load_report, entry).renamed(rename)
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
    root, load_report = Path(os.path.commonpath(homes)), LoadReport(broken=broken)
    records: dict[object, Record] = {}
    splits, other_splits = [], []
    labelled = {r.path for dataset in datasets for r in dataset.records if not r.is_model_labelled}
    for dataset, home in zip(datasets, homes, strict=True):
        prefix = "/".join(home.parts[-depth:]).lstrip("/")
        other_splits += [f"{prefix}/{name}" for name in dataset.other_splits]
        for record, own in dataset.with_classes(classes).record_splits().items():
            renamed = replace(record, name=f"{prefix}/{record.name}")
            if record.is_model_labelled and record.path in labelled:
                load_report.add(
                    "model-labelled images left out, as another data set labels them", renamed.name
                )
            elif records.setdefault(record.path or renamed.name, renamed) is not renamed:
                load_report.add("images left out, as an earlier data set has them", renamed.name)
            else:
                splits.append(own)
        load_report.remarks += dataset.load_report.remarks
        load_report.changes += dataset.load_report.changes
        broken += dataset.load_report.broken or []
    left_out = sum((dataset.left_out_labels for dataset in datasets), Counter[str]())
    examples = {name: image for dataset in datasets for name, image in dataset.left_out_examples.items()}
    merged = Dataset(root, list(records.values()), classes, load_report, left_out, left_out_examples=examples)
    return replace(merged, splits=splits if any(splits) else (), other_splits=other_splits)


def _read(
    path: Path,
    parts: Sequence[str],
    id_names: Sequence[str] | None,
    load_report: LoadReport,
    entry: index_cache.Entry,
) -> Dataset:
    if _is_predictions(path):
        listing, found = read_pseudo_labels(path, load_report)
        finder, lists = LabelFinder(listing, None, load_report), SplitLists()
    else:
        listing, finder, found, lists = _find(path, parts, id_names, load_report, entry)
    # The folders of its pictures do not divide a file such as val.json.
    is_label_file = not path.is_dir() and not _is_manifest(path)
    is_one_split = is_label_file and parse_split_name(path.stem)[0] in SPLITS
    assigned = assign_splits(listing, found, lists, load_report, by_folders=not is_one_split)
    is_whole = is_label_file or (path.is_dir() and len(assigned) >= len(listing.images))
    are_taken = choose(path, [splits for _, splits in assigned], parts, load_report, is_whole)

    images, other_splits = [], []
    taken: list[tuple[Candidate, Splits]] = []
    for (candidate, splits), is_taken in zip(assigned, are_taken, strict=True):
        if is_taken:
            with load_report.reading():
                images.append(candidate.load())
                taken.append((candidate, splits))
        else:
            other_splits.append(listing.name_of(candidate.file))
    if not images:
        raise UserError(load_report.broken[0] if load_report.broken else f"{path} lists no images.")
    records = checked_records(images, load_report)
    _refuse_repeats(records, path)
    if _is_predictions(path):
        records = [replace(record, is_model_labelled=True) for record in records]
    entries = [candidate.coco_entry for candidate, _ in taken if candidate.coco_entry]
    is_one_coco_file = len(entries) == len(taken) and len({number for number, _ in entries}) == 1
    return Dataset(
        path,
        records,
        records[0].classes,
        load_report,
        coco=finder.coco_files[entries[0][0]] if is_one_coco_file else None,
        coco_ids=[key for _, key in entries],
        declared=finder.declared,
        splits=[splits for _, splits in taken] if any(splits for _, splits in taken) else (),
        other_splits=other_splits,
    )


def _find(
    path: Path,
    parts: Sequence[str],
    id_names: Sequence[str] | None,
    load_report: LoadReport,
    entry: index_cache.Entry,
) -> tuple[Listing, LabelFinder, list[Candidate], SplitLists]:
    absolute = absolute_path(path)
    if path.is_dir():
        listing = list_dataset(path)
        files = [*listing.images, *listing.others, *names_files_above(listing.root)]
        files += [listing.root / COLOUR_NAMES, *(mask.path for mask in listing.masks)]
        entry.watch([listing.root, *listing.folders, *files])
        found = (finder := LabelFinder(listing, id_names, load_report)).find()
        return listing, finder, found, read_split_lists(listing, [each.file for each in found])
    if _is_manifest(path):
        manifest = yolo_manifest.read(absolute)
        places = places_of(manifest, absolute, [*(parts or SPLITS), TRAINVAL], load_report)
        if not any(places.values()):
            raise UserError(f"{path} names no `train` images. Give the folder that holds them.")
        listing = list_places(places, absolute)
        pairs = pair_by_stem(listing, label_files(listing), load_report)
        if not any(pairs.values()):
            raise UserError(f"Found no YOLO labels for the images that {path} names.")
        finder = LabelFinder(listing, None, load_report)
        found = finder.yolo(pairs, row_meaning(listing, id_names, absolute))
        return listing, finder, found, SplitLists(listed_by_manifest(places, listing.images), {listing.root})
    if path.suffix.lower() == ".txt":
        finder = LabelFinder(listing := list_dataset(home_of_list(absolute)), id_names, load_report)
        found = finder.find()
        listed = files_in_list(absolute, [each.file for each in found])
        return listing, finder, [each for each in found if each.file in listed], SplitLists()
    if path.suffix.lower() in (".json", ".xml"):
        listing = _listing_around(absolute)
        finder = LabelFinder(listing, None, load_report)
        return listing, finder, finder.whole_file(path), SplitLists()
    raise UserError(
        f"{path} is not a data set. Give a folder of images and labels, a COCO or CVAT file, a data.yaml, "
        "a list of pictures or a detections.jsonl. Unpack an archive first."
    )


def _is_predictions(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and not path.is_dir()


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
