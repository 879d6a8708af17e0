"""Listing the files below a folder, without those that roaddet wrote there."""

import json
import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import absolute_path, read_text
from roaddet.core.output_record import (
    CONVERT,
    CONVERT_MARK,
    DRAWINGS_MARK,
    RUNS,
    UNFINISHED_MARK,
    OutputRecord,
    read_record,
)
from roaddet.formats.images import is_image, is_video
from roaddet.formats.split_names import splits_among

_DEEPEST_FOLDER = 64

_log_once = cache(log)  # a command may list a folder several times


class Walk:
    """The user's files below `root`, hidden ones aside. Follows links, but not in circles.

    What `convert` wrote counts as the user's in `root` itself. Below it, that takes a `root` without other
    data, or a folder that supplies a split.
    """

    def __init__(self, root: Path, may_read_converted: bool = True) -> None:
        self._root = root
        self._recorded: dict[Path, frozenset[Path] | None] = {}
        self._notes: list[str] = []
        self._skips = 0
        self._may_read_converted = may_read_converted
        place = absolute_path(root)
        for folder in place.parents:
            _refuse_unfinished(folder, place.relative_to(folder).parts[0])

    def files(self, visited: list[Path]) -> list[Path]:
        """Return them in name order. The folders on the way are added to `visited`."""
        files = list(self._visit(self._root, frozenset(), visited))
        self._log_notes()
        return files

    def subfolders(self, is_data: Callable[[Path], bool]) -> list[Path]:
        """Return the root's folders, but for those that hold outputs and no data."""
        folders = []
        for folder in (self._root / name for name, is_folder in _entries(self._root) if is_folder):
            skips = self._skips
            has_data = any(map(is_data, self._visit(folder, frozenset(), [])))
            if has_data or (self._skips == skips and folder.name != RUNS):
                folders.append(folder)
        self._log_notes()
        return folders

    def is_output(self, path: Path) -> bool:
        """Whether roaddet wrote this file, which lies below the root."""
        recorded = self._recorded_in(path.parent)
        return recorded is None or path in recorded

    def _other_data(self) -> Iterator[Path]:
        """Yield the images, videos and XML labels that no `convert` wrote."""
        return (f for f in _own_files(self._root) if is_image(f) or is_video(f) or f.suffix.lower() == ".xml")

    @cached_property
    def _has_other_data(self) -> bool:
        return any(self._other_data())

    def _reads_converted(self, folder: Path) -> bool:
        return self._may_read_converted and (not self._has_other_data or self._supplies_a_split(folder))

    def _supplies_a_split(self, folder: Path) -> bool:
        """Whether a converted folder is named like a split that the other data lacks, and is no copy."""
        splits = splits_among(name for name, is_folder in _entries(folder.parent) if is_folder)
        if folder.name not in splits or self._is_in_runs(folder):
            return False
        rivals = {folder.parent / name for name, split in splits.items() if split == splits[folder.name]}
        others = list(self._other_data())
        if any(home.is_relative_to(rival) for home in {file.parent for file in others} for rival in rivals):
            return False
        # `convert` keeps an image's name and bytes.
        originals = {(file.name, file.stat().st_size) for file in others if file.exists()}
        images = [file for file in _own_files(folder) if is_image(file) and file.exists()]
        return sum((file.name, file.stat().st_size) in originals for file in images) <= len(images) / 2

    def _is_in_runs(self, folder: Path) -> bool:
        return RUNS in folder.relative_to(self._root).parts

    def _visit(self, folder: Path, ancestors: frozenset[Path], visited: list[Path]) -> Iterator[Path]:
        real = folder.resolve()
        if real in ancestors:
            return
        if len(ancestors) > _DEEPEST_FOLDER:
            raise UserError(f"{self._root} has folders nested more than {_DEEPEST_FOLDER} deep.")
        visited.append(folder)
        if (recorded := self._recorded_in(folder)) is None:
            self._skips += 1
            return
        for name, is_folder in _entries(folder):
            path = folder / name
            if is_folder:
                yield from self._visit(path, ancestors | {real}, visited)
            elif recorded and path in recorded:
                self._skips += 1
            else:
                yield path

    def _log_notes(self) -> None:
        for note in self._notes:
            _log_once(note)

    def _recorded_in(self, folder: Path) -> frozenset[Path] | None:
        """Return the outputs that `folder` and those above it record, or None if all of it is an output."""
        if folder not in self._recorded:
            above = frozenset[Path]() if folder == self._root else self._recorded_in(folder.parent)
            own = None if above is None else self._read(folder)
            if above is None or own is None:
                self._recorded[folder] = None
            else:
                self._recorded[folder] = above | own if own else above  # a large set is shared, not copied
        return self._recorded[folder]

    def _read(self, folder: Path) -> frozenset[Path] | None:
        record, is_root = read_record(folder), folder == self._root
        is_marked = os.path.lexists(folder / CONVERT_MARK)
        is_converted = is_marked or CONVERT in record.files or os.path.lexists(folder / UNFINISHED_MARK)
        if is_root or (is_converted and self._reads_converted(folder)):
            _refuse_unfinished(folder)
            record.files.pop(CONVERT, None)
            return _paths_of(record, folder)
        recorded = _paths_of(record, folder)
        if is_converted and not self._is_in_runs(folder):
            self._notes.append(
                f"What convert wrote in {folder.absolute()} is left out. To read it, give that folder."
            )
        if is_marked or os.path.lexists(folder / DRAWINGS_MARK) or (record.was_empty and is_converted):
            return None
        if record.was_empty and any(map(is_image, recorded)):
            # An image that the record lacks may be one of our drawings, renamed.
            if added := next(filter(is_image, _own_files(folder)), None):
                self._notes.append(
                    f"{added.absolute()} and any others like it are left out, as roaddet's own images are in "
                    f"{folder.absolute()}. To read them, move them out of that folder."
                )
            return None
        self._skips += record.was_empty  # even without files, it is no empty class folder
        return recorded


def _own_files(folder: Path) -> Iterator[Path]:
    """Yield the files of a walk that reads no converted folder below `folder`, and logs nothing."""
    return Walk(folder, may_read_converted=False)._visit(folder, frozenset(), [])


def _paths_of(record: OutputRecord, folder: Path) -> frozenset[Path]:
    return frozenset(folder / name for names in record.files.values() for name in names)


def _refuse_unfinished(folder: Path, entry: str | None = None) -> None:
    """Refuse a folder, or one entry of it, that `convert` has filled only in part."""
    mark = folder / UNFINISHED_MARK
    if os.path.lexists(mark) and (entry is None or entry in json.loads(read_text(mark))):
        raise UserError(
            f"convert has not finished writing {folder}. If it was stopped, run it again with overwrite=true."
        )


def _entries(folder: Path) -> list[tuple[str, bool]]:
    """Return each visible name, and whether it is a folder's."""
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder))
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {first_line(error)}.") from None
    return [entry for entry in entries if not entry[0].startswith(".") and entry[0] != "__MACOSX"]


def list_files(folder: Path, visited: list[Path] | None = None) -> list[Path]:
    return Walk(folder).files([] if visited is None else visited)
