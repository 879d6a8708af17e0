"""Writing a data set in another format."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.layout.listing import without_kind_folders
from roaddet.data.splits.named import main_split
from roaddet.formats import coco, voc, yolo, yolo_manifest
from roaddet.formats.split_names import TRAIN, split_named

Format = Literal["voc", "coco", "yolo"]
ENTRIES = ("images", "annotations", "annotations.json", "labels", "data.yaml")


def write_dataset(dataset: Dataset, folder: Path, format: Format, on_image: Callable[[], None]) -> None:
    """Into an empty folder. Pictures are copied byte for byte, and each split gets a top folder."""
    records = _plainly_named(_in_split_folders(dataset))
    for record in records:
        if record.path:
            shutil.copyfile(record.path, _made_room(folder / "images" / record.name))
        if format == "voc":
            _write((folder / "annotations" / record.name).with_suffix(".xml"), voc.to_text(record))
        elif format == "yolo":
            _write((folder / "labels" / record.name).with_suffix(".txt"), yolo.to_text(record))
        on_image()
    if format == "coco":
        _write(folder / "annotations.json", json.dumps(coco.labels_document(records, dataset.classes)))
    elif format == "yolo":
        _write(folder / "data.yaml", yolo_manifest.to_text(dataset.classes, _parts(records)))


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
    """Names below `images`. Two pictures never share a stem, even on a disk that ignores case."""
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


def _parts(records: Sequence[Record]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = {}
    for folder in sorted({record.name.rpartition("/")[0].partition("/")[0] for record in records}):
        parts.setdefault(split_named(folder) or "", []).append(f"images/{folder}")
    return parts if len(parts) > 1 and "" not in parts else {TRAIN: ["images"]}


def _made_room(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write(path: Path, text: str) -> None:
    _made_room(path).write_text(text, encoding="utf-8", newline="")
