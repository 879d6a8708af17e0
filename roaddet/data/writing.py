"""Writing a data set in another label format, or as plain images."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.output_record import CONVERT, CONVERT_MARK, read_record
from roaddet.core.parallel import map_ahead
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import as_patches, read_patch
from roaddet.data.layout.listing import without_kind_folders
from roaddet.data.loaders.table import writers
from roaddet.formats.images import write_jpeg
from roaddet.formats.split_names import split_named

NamedImages = Iterator[tuple[PurePosixPath, np.ndarray]]


def write_dataset(dataset: Dataset, folder: Path, format: str, on_image: Callable[[], None]) -> None:
    """Write into an empty folder. Images are copied byte for byte, and each split gets a top folder."""
    records = _plainly_named(_in_split_folders(dataset))
    for name, text in writers()[format].write(records, dataset.classes):
        _with_parents(folder / name).write_text(text, encoding="utf-8", newline="")
    for record in records:
        if record.path:
            shutil.copyfile(record.path, _with_parents(folder / "images" / record.name))
        on_image()


def _split_folders(dataset: Dataset) -> dict[Record, str]:
    """Return the split of each record, or nothing unless the data set has several."""
    splits = dataset.main_splits()
    return splits if len(set(splits.values())) > 1 else {}


def _in_split_folders(dataset: Dataset) -> Sequence[Record]:
    if not (splits := _split_folders(dataset)):
        return dataset.records
    records = []
    for record, split in splits.items():
        *folders, name = without_kind_folders(record.name).parts
        top = folders[0] if folders and split_named(folders[0]) == split else split
        inner = [folder for folder in folders if not split_named(folder)]
        records.append(replace(record, name="/".join([top, *inner, name])))
    return records


def _plainly_named(records: Sequence[Record]) -> list[Record]:
    """Name the records below `images`. Two images never share a stem, even on a disk that ignores case."""
    taken, renamed = {"classes"}, []
    for record in records:
        names = record.name.replace("\\", "/").split("/")
        safe = [each for each in names if each.strip(".") and ":" not in each[:2]]
        first = name = without_kind_folders("/".join(safe) or "image.jpg")
        copies = 1
        while (key := str(name.with_suffix("")).casefold()) in taken or name.stem == "classes":
            copies += 1
            name = first.with_stem(f"{first.stem}_{copies}")
        taken.add(key)
        renamed.append(replace(record, name=str(name)))
    return renamed


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def refuse_to_mix(sources: Sequence[Path], folder: Path) -> None:
    """Refuse a folder in which the new data set would mix with another, or replace its source."""
    sources = [source.resolve() for source in sources]
    if folder.resolve() in sources:
        raise UserError(f"out={folder} is the source itself. Pass another out=, such as a folder inside it.")
    entries = ["images", *(name for loader in writers().values() for name in loader.entries)]
    taken = [folder / name for name in entries if (folder / name).exists()]
    recorded = read_record(folder).files.get(CONVERT, {})
    if taken and not recorded and not (folder / CONVERT_MARK).exists():
        raise UserError(f"{taken[0]} exists already, and was not written by convert. Pass another out=.")
    replaced = {*taken, *(folder / name.partition("/")[0] for name in recorded)}
    if any(source.is_relative_to(entry.resolve()) for entry in replaced for source in sources):
        raise UserError(f"The source lies within out={folder}, which would be replaced. Pass another out=.")


def crops_of(dataset: Dataset) -> NamedImages:
    """Yield the patches of a detection data set, each named within a folder for its split and class."""
    if unfit := [name for name in dataset.classes if name.startswith(".") or {"/", "\\", ":"} & set(name)]:
        raise UserError(f"The class {unfit[0]} cannot name a folder. Give it another name with rename=.")
    folders = {record.path: split for record, split in _split_folders(dataset).items()}
    patches = as_patches(dataset)
    log(f"Cutting {patches.summary()}")
    for patch, pixels in zip(patches.records, map_ahead(read_patch, patches.records), strict=True):
        name = without_kind_folders(patch.name).as_posix().replace("%", "%25").replace("/", "%2F")
        yield PurePosixPath(folders.get(patch.path, ""), patch.names[0], f"{name}.jpg"), pixels


def write_images(images: NamedImages, folder: Path, on_image: Callable[[], None]) -> int:
    """Write them as JPEG files, and return their number."""
    count = 0
    for _ in map_ahead(lambda each: write_jpeg(folder / each[0], each[1]), images, ahead=4):
        count += 1
        on_image()
    return count
