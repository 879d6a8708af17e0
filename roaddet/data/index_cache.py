"""Remembering a large folder's records, for as long as none of its files changes."""

import json
import os
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.load_report import Change, LoadReport

FEWEST_FILES = 2000
_MOST_ENTRIES = 16
_DAMAGE = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
# A file that was written within one tick of its file system's clock could change again unnoticed.
_TICK_NS, _WHOLE_SECONDS_TICK_NS = 20_000_000, 2_000_000_000
# Another version of the readers may make something else of the same files.
_PACKAGE = Path(__file__).parents[1]
_READERS = [str(file) for name in ("data", "formats") for file in _PACKAGE.glob(f"{name}/**/*.py")]


class Entry:
    """The cache's place for one folder, as read with `options`. A cache that does not work is a miss."""

    def __init__(self, folder: Path, options: object, is_enabled: bool) -> None:
        self._folder = folder
        key = json.dumps([str(folder.absolute()), options])
        self._file = cache_file("index", key, ".npz")
        self._is_enabled = is_enabled
        self._watched: list[str] = []
        self._stamps = np.zeros(0)
        self._opened_ns = time.time_ns()

    def load(self) -> Dataset | None:
        if self._is_enabled:
            with suppress(*_DAMAGE), np.load(self._file) as stored:
                about = json.loads(stored["about"].tobytes())
                if np.array_equal(_stamps(about["watched"]), stored["stamps"]):
                    return self._dataset(about, stored["boxes"], stored["labels"])
        return None

    def watch(self, paths: Sequence[Path]) -> None:
        """Stamp `paths` before they are read. A folder's stamp shows added files. A path need not exist."""
        if self._is_enabled and len(paths) >= FEWEST_FILES:
            self._watched = [*map(str, paths), *_READERS]
            self._stamps = _stamps(self._watched)

    def save(self, dataset: Dataset) -> None:
        records = dataset.records
        if not self._watched or dataset.coco or not all(record.path for record in records):
            return
        if any(record.areas is not None for record in records):
            return  # COCO's areas and crowd regions are not stored
        changed = self._stamps[:, 0]
        tick = _TICK_NS if (changed[: -len(_READERS)] % 10**9).any() else _WHOLE_SECONDS_TICK_NS
        if changed.max() > self._opened_ns - tick:
            return
        about = {
            "watched": self._watched,
            "root": str(records[0].path)[: -len(records[0].name)],
            "images": [(r.name, r.width, r.height, len(r), r.left_out) for r in records],
            "splits": [sorted(splits) for splits in dataset.splits],
            "other_splits": dataset.other_splits,
            "classes": dataset.classes,
            "declared": dataset.declared,
            "left_out": [dataset.left_out_labels, dataset.left_out_examples],
            "renamed": sorted(dataset.load_report.renamed),
            "remarks": dataset.load_report.remarks,
            "changes": [(change.reason, change.file, change.count) for change in dataset.load_report.changes],
        }
        text = np.frombuffer(json.dumps(about).encode(), np.uint8)
        boxes = np.concatenate([record.boxes for record in records])
        labels = np.concatenate([record.labels for record in records])
        with suppress(OSError, UserError):
            with atomic_write(self._file, binary=True) as file:
                np.savez(file, about=text, stamps=self._stamps, boxes=boxes, labels=labels)
            keep_newest(self._file, _MOST_ENTRIES)

    def _dataset(self, about: dict, boxes: np.ndarray, labels: np.ndarray) -> Dataset:
        classes, root, records, start = tuple(about["classes"]), Path(about["root"]), [], 0
        for name, width, height, count, others in about["images"]:
            rows, start = slice(start, start + count), start + count
            left_out = tuple(map(tuple, others))
            records.append(
                Record(boxes[rows], labels[rows], classes, name, root / name, width, height, left_out)
            )
        load_report = LoadReport(about["remarks"], [Change(*change) for change in about["changes"]])
        load_report.renamed.update(about["renamed"])
        left_out, examples = about["left_out"]
        return Dataset(
            self._folder,
            records,
            classes,
            load_report,
            Counter(left_out),
            left_out_examples=examples,
            declared=tuple(about["declared"]),
            splits=list(map(frozenset, about["splits"])),
            other_splits=about["other_splits"],
        )


def _stamps(paths: Iterable[str]) -> np.ndarray:
    """Return (N, 4) times, sizes and inodes.

    Unlike the time of modification, that of the last change cannot be set back.
    """
    stamps = []
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (making a Path of each would double the time)
            stamps.append((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino % 2**63))
        except OSError:
            stamps.append((0, 0, -1, 0))
    return np.array(stamps, np.int64)
