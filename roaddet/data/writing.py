"""Writing a data set in another format."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.layout import without_kind_folders
from roaddet.formats import coco, voc, yolo, yolo_manifest

Format = Literal["voc", "coco", "yolo"]
ENTRIES = ("images", "annotations", "annotations.json", "labels", "data.yaml")


def write_dataset(dataset: Dataset, folder: Path, format: Format, on_image: Callable[[], None]) -> None:
    """Into an empty folder. Pictures are copied byte for byte, and subfolders such as `train` stay."""
    records = _plainly_named(dataset.records)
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


def _parts(records: Sequence[Record]) -> dict[str, str]:
    folders = sorted({record.name.partition("/")[0] for record in records})
    parts = {yolo_manifest.part_named(folder) or "": f"images/{folder}" for folder in folders}
    is_split = "train" in parts and "" not in parts and len(parts) == len(folders)
    return parts if is_split else {"train": "images"}


def _made_room(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write(path: Path, text: str) -> None:
    _made_room(path).write_text(text, encoding="utf-8", newline="")
