"""Reading the data set at one path, in any format. `loading.py` adds a command's merging and messages."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.data import index_cache
from roaddet.data.checking import checked_records
from roaddet.data.dataset import Dataset
from roaddet.data.layout.listing import list_dataset
from roaddet.data.layout.yolo import yaml_files_above
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders.base import Candidate, Source
from roaddet.data.loaders.table import LOADERS, read_file, read_folder
from roaddet.data.splits.assignment import assign_splits, report_unlabelled
from roaddet.data.splits.lists import files_in_list, home_of_list, read_split_lists
from roaddet.data.splits.named import Splits, choose, passed_over
from roaddet.formats.split_names import TEST, TRAIN, VAL, parse_split_name


def read_dataset(
    path: Path,
    classes: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    splits: Sequence[str] = (),
    lenient: bool = False,
) -> Dataset:
    """Read a folder, a COCO or CVAT file, detections, a YOLO manifest or a list of images.

    Of a data set with splits, only `splits` are read, or all if none is given.
    `classes` defaults to every label found, after `rename`. For YOLO labels without a names file, it names
    the ids, unless `rename` does. With `lenient`, unreadable files go into the load report.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    rename = rename or {}
    # The audit wants every detail of what is wrong, and the cache does not hold it.
    options = classes, rename, splits, list(map(str, yaml_files_above(path)))
    entry = index_cache.Entry(path, options, is_enabled=path.is_dir() and not lenient)
    if cached := entry.load():
        return cached

    id_names = None if any(name.isdecimal() for name in rename) else classes
    source = Source(path, LOADERS, splits, id_names, LoadReport(broken=[] if lenient else None))
    dataset = _read(source, entry).renamed(rename)
    if classes is None:
        found = dataset.box_counts()
        classes = [name for name in dataset.classes if name in found and not _is_negative_id(name)]
    dataset = dataset.with_classes(classes)
    entry.save(dataset)
    return dataset


def _read(source: Source, entry: index_cache.Entry) -> Dataset:
    path, load_report = source.path, source.load_report
    found = _find(source, entry)
    is_label_file = source.split_lists is None
    # The folders of its images do not divide a file such as val.json, unless it is to be trained on.
    is_held_out = is_label_file and parse_split_name(path.stem)[0] in (VAL, TEST)
    assigned = assign_splits(source, found, by_folders=not is_held_out or TRAIN in source.splits)
    is_whole = is_label_file or (path.is_dir() and len(assigned) >= len(source.listing.images))
    are_taken = choose(path, [own for _, own in assigned], source.splits, load_report, is_whole)

    images, other_splits = [], []
    taken: list[tuple[Candidate, Splits]] = []
    for (candidate, own), is_taken in zip(assigned, are_taken, strict=True):
        if is_taken:
            with load_report.reading():
                images.append(candidate.load())
                taken.append((candidate, own))
        else:
            other_splits.append(source.listing.name_of(candidate.file))
    if not images:
        raise UserError(load_report.broken[0] if load_report.broken else f"{path} lists no images.")
    splits = [own for _, own in taken]
    report_unlabelled(source, found, passed_over(source.splits, splits))
    records = checked_records(images, load_report)
    for image, count in Counter(record.path for record in records).items():
        if image and count > 1:
            raise UserError(f"The labels in {path} list {image} twice. Give one file, with each image once.")
    if source.is_model_labelled:
        records = [replace(record, is_model_labelled=True) for record in records]
    entries = [candidate.coco_entry for candidate, _ in taken if candidate.coco_entry]
    is_one_coco_file = len(entries) == len(taken) and all(file is entries[0][0] for file, _ in entries)
    return Dataset(
        path,
        records,
        records[0].classes,
        load_report,
        coco=entries[0][0] if is_one_coco_file else None,
        coco_ids=[key for _, key in entries],
        declared=source.declared,
        splits=splits if any(splits) else (),
        other_splits=other_splits,
    )


def _find(source: Source, entry: index_cache.Entry) -> list[Candidate]:
    """Return the labelled images of a folder, of a list of images, or of a label file."""
    if source.path.is_dir():
        listing = source.listing
        outside = [path for loader in LOADERS for path in loader(source).files_outside()]
        masks = [mask.path for mask in listing.masks]
        entry.watch([listing.root, *listing.folders, *listing.images, *listing.others, *masks, *outside])
        found = read_folder(source)
        source.split_lists = read_split_lists(listing, [each.file for each in found], source.load_report)
        return found
    if source.path.suffix.lower() == ".txt":
        path = absolute_path(source.path)
        source.listing = list_dataset(home := home_of_list(path), source.label_suffixes)
        if not source.listing.images and source.listing.others == source.listing.with_suffix(".txt"):
            home = home.parent  # as for dataSet/test.txt
            source.listing = list_dataset(home, source.label_suffixes)
        found = read_folder(source)
        listed = files_in_list(path, home, source.listing, [each.file for each in found])
        source.claimed |= set(source.listing.images) - listed
        return [each for each in found if each.file in listed]
    return read_file(source)


def _is_negative_id(name: str) -> bool:
    return name.startswith("-") and name[1:].isdecimal()
