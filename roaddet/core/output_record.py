"""The record of the files that roaddet wrote in a folder, and what stands in for it in older folders."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

RUNS = "runs"  # where outputs go by default
RECORD = ".roaddet-record.json"
# While `convert` moves a data set into place, this file lists the folder's entries that are not whole.
UNFINISHED_MARK = ".roaddet-unfinished"
TRAIN, DEMO, CONVERT = "train", "demo", "convert"
RUN_HEADER = "# The settings of this roaddet run."

# In place of a SHA-256: ours whatever it holds, and possibly the user's.
ANY_CONTENT, UNKNOWN_CONTENT = "any", "unknown"

# Earlier releases kept no record. They left these marks, and wrote these names.
CONVERT_MARK, DRAWINGS_MARK = ".roaddet-convert", ".roaddet-drawings"
_RELEASED_RUN = {
    TRAIN: (
        *("config.yaml", "metrics.json", "last.pt", "best.pt", "history.csv", "train_batch.jpg"),
        *("report.html", "analysis.json", "tensorboard/events.out.tfevents.*"),
    ),
    DEMO: ("synthetic/*/images/synthetic_*.jpg", "synthetic/*/annotations/xmls/synthetic_*.xml"),
}
_RELEASED_OPTIONAL = {
    "predict": ("submission.csv",),
    "evaluate": ("report.html", "analysis.json", "combination.json"),
    CONVERT: ("annotations.json", "data.yaml"),
}


class OutputRecord(BaseModel):
    format_version: Literal[1] = 1
    was_empty: bool = False  # before roaddet first wrote there
    files: dict[str, dict[str, str]] = {}  # for each command, the SHA-256 of each file by its relative path

    def to_text(self) -> str:
        return json.dumps(self.model_dump(), indent=1) + "\n"


def read_record(folder: Path) -> OutputRecord:
    """Return the record of `folder`. One that is missing or damaged claims no file."""
    record = OutputRecord()
    with suppress(OSError, ValueError, RecursionError):
        record = OutputRecord.model_validate(json.loads((folder / RECORD).read_bytes()))
    if TRAIN not in record.files and _has_run_header(folder / "config.yaml"):
        for command, patterns in _RELEASED_RUN.items():
            paths = (path for pattern in patterns for path in folder.glob(pattern))
            record.files[command] = {path.relative_to(folder).as_posix(): ANY_CONTENT for path in paths}
    return record


def released_files(folder: Path, command: str, names: Iterable[str]) -> dict[str, str]:
    """Return what an earlier release may have left of a command that is about to write `names`."""
    if command in _RELEASED_RUN or (command == CONVERT and not (folder / CONVERT_MARK).exists()):
        return {}
    files = dict.fromkeys(_RELEASED_OPTIONAL.get(command, ()), UNKNOWN_CONTENT)
    if command == CONVERT:
        files |= dict.fromkeys(_released_data_set(folder), UNKNOWN_CONTENT)
    for name in names:
        top = name.partition("/")[0]
        files[name] = ANY_CONTENT if os.path.lexists(folder / top / DRAWINGS_MARK) else UNKNOWN_CONTENT
    return files


def _released_data_set(folder: Path) -> list[str]:
    """Return the label files of an earlier release's conversion, and the images that they are about."""
    labels, stems = [], set()
    for top, pattern in (("annotations", "*.xml"), ("labels", "*.txt")):
        for path in (folder / top).rglob(pattern):
            labels.append(path)
            stems.add(path.relative_to(folder / top).with_suffix(""))
    with suppress(OSError, ValueError, LookupError, TypeError):
        entries = json.loads((folder / "annotations.json").read_bytes())["images"]
        stems |= {Path(entry["file_name"]).with_suffix("") for entry in entries}
    home = folder / "images"
    images = [path for path in home.rglob("*") if path.relative_to(home).with_suffix("") in stems]
    return [path.relative_to(folder).as_posix() for path in sorted(images + labels)]


def _has_run_header(config: Path) -> bool:
    with suppress(OSError), config.open("rb") as file:
        return file.read(len(RUN_HEADER)) == RUN_HEADER.encode()
    return False
