"""The file that names a YOLO data set's classes and splits: Ultralytics' YAML, or Darknet's `.data`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.formats.split_names import split_named, words_of
from roaddet.formats.values import class_name

SUFFIXES = (".yaml", ".yml", ".data")
_MAX_BYTES = 2**24  # it may list every image
_LONGEST_ID = 4
_EMPTY: tuple[object, ...] = ("", "null", "~", "None", [], {})


@dataclass(frozen=True)
class Manifest:
    """A manifest's content. The paths in it are as written, which is often for another computer."""

    path: Path  # its own
    names: list[str] | str  # the classes in id order, which may be none, or the file that lists them
    root: str
    splits: dict[str, list[str]]  # images, folders of them, or text files that list them
    keypoint_numbers: int  # in each row, after the box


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
    splits: dict[str, list[str]] = {}
    for key, value in values.items():
        is_about_labels = any(word.startswith(("label", "ann")) for word in words_of(key))
        if (split := split_named(key)) and not is_about_labels and value not in _EMPTY:
            paths = [value] if isinstance(value, str) else value
            if not isinstance(paths, list) or not all(isinstance(each, str) for each in paths):
                raise UserError(f"In {path}, `{key}` should be a path or a list of paths.")
            splits.setdefault(split, []).extend(paths)
    root = values.get("path")
    root = root if isinstance(root, str) and root not in _EMPTY else ""
    names = _names(values.get("names", ""), path)
    return Manifest(path, names, root, splits, _keypoint_numbers(values.get("kpt_shape", ""), path))


def to_text(classes: tuple[str, ...], splits: Mapping[str, list[str]]) -> str:
    paths = {split: folders[0] if len(folders) == 1 else folders for split, folders in splits.items()}
    return yaml.safe_dump({**paths, "names": dict(enumerate(classes))}, sort_keys=False, allow_unicode=True)


def _names(names: Any, path: Path) -> list[str] | str:
    if names in _EMPTY:
        return []
    if isinstance(names, str) and (path.suffix.lower() == ".data" or names.endswith((".txt", ".names"))):
        return names
    if isinstance(names, dict) and all(key.isdecimal() and len(key) <= _LONGEST_ID for key in names):
        by_id = {int(key): name for key, name in names.items()}
        names = [by_id.get(class_id, str(class_id)) for class_id in range(max(by_id) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise UserError(f"In {path}, `names` should be a list of class names, or a mapping from their ids.")
    return [class_name(name) for name in names]


def _keypoint_numbers(shape: Any, path: Path) -> int:
    match shape:
        case [str(points), "2" | "3" as dimensions] if points.isdecimal():
            return int(points) * int(dimensions)
    if shape in _EMPTY:
        return 0
    raise UserError(f"In {path}, `kpt_shape` should be the number of keypoints and 2 or 3, as in [4, 3].")
