"""The file that names a YOLO data set's classes and parts: Ultralytics' YAML, or Darknet's `.data`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.formats.names import class_name

SUFFIXES = frozenset({".yaml", ".yml", ".data"})
_PARTS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Manifest:
    """Paths are as written, which is often for another computer."""

    names: list[str] | str  # the classes in id order, or the file that lists them
    root: str
    parts: dict[str, list[str]]  # folders of pictures, or text files that list pictures


def part_named(folder: str) -> str | None:
    """train, val or test, for a name such as `Train`, `valid` or `val2017`."""
    return _PARTS.get(folder.lower().rstrip("0123456789"))


def read(path: Path) -> Manifest:
    text = read_text(path, _MAX_BYTES)
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for line in text.splitlines())
        values: Any = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        try:
            values = yaml.load(text, yaml.BaseLoader)  # which keeps names such as `no` and `007` as text
        except (yaml.YAMLError, RecursionError) as error:
            raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split()):.200}") from None
    values = values if isinstance(values, dict) else {}
    parts = {
        part: [value] if isinstance(value, str) else value
        for key, value in values.items()
        if (part := _PARTS.get(key.lower())) and value not in ("", "null", "~", "None", [])
    }
    if not all(
        isinstance(paths, list) and all(isinstance(p, str) for p in paths) for paths in parts.values()
    ):
        raise UserError(f"In {path}, each of train, val and test should be a path or a list of paths.")
    root = values.get("path")
    return Manifest(_names(values.get("names"), path), root if isinstance(root, str) else "", parts)


def to_text(classes: tuple[str, ...], parts: dict[str, str]) -> str:
    return yaml.safe_dump(parts | {"names": dict(enumerate(classes))}, sort_keys=False, allow_unicode=True)


def _names(names: Any, path: Path) -> list[str] | str:
    if isinstance(names, str) and path.suffix.lower() == ".data":
        return names
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise UserError(f"{path} needs `names`: a list of class names, or a mapping from ids 0, 1, 2...")
    return [class_name(name) for name in names]
