"""Writing a data set in another format."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.layout.listing import without_kind_folders
from roaddet.data.loaders.table import writers
from roaddet.data.splits.named import main_split
from roaddet.formats.split_names import TRAIN, split_named


def write_dataset(dataset: Dataset, folder: Path, format: str, on_image: Callable[[], None]) -> None:
    """Write into an empty folder. Images are copied byte for byte, and each split gets a top folder."""
    records = _plainly_named(_in_split_folders(dataset))
    for name, text in writers()[format].write(records, dataset.classes):
        _with_parents(folder / name).write_text(text, encoding="utf-8", newline="")
    for record in records:
        if record.path:
            shutil.copyfile(record.path, _with_parents(folder / "images" / record.name))
        on_image()


def _in_split_folders(dataset: Dataset) -> Sequence[Record]:
    splits = {record: main_split(own) or TRAIN for record, own in dataset.record_splits().items()}
    if len(set(splits.values())) < 2:
        return dataset.records
    records = []
    for record, split in splits.items():
        *folders, name = without_kind_folders(record.name).parts
        top = folders[0] if folders and split_named(folders[0]) == split else split
        records.append(
            replace(record, name="/".join([top, *(f for f in folders if not split_named(f)), name]))
        )
    return records


def _plainly_named(records: Sequence[Record]) -> list[Record]:
    """Names below `images`. Two images never share a stem, even on a disk that ignores case."""
    taken, renamed = {"classes"}, []
    for record in records:
        safe = [
            part
            for part in record.name.replace("\\", "/").split("/")
            if part.strip(".") and ":" not in part[:2]
        ]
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
