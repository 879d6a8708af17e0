"""Listing the files below a folder, without those that roaddet wrote there."""

import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.output_record import CONVERT, CONVERT_MARK, DRAWINGS_MARK, read_record

RUNS = "runs"  # where outputs go by default

_DEEPEST_FOLDER = 64
_NOTES = frozenset({".yaml", ".yml", ".md", ".txt"})

_log_once = cache(log)  # a command may list a folder several times


class Walk:
    """The user's files below `root`, hidden ones aside. Follows links, but not in circles.

    What `convert` wrote counts as the user's in `root` itself, and below it where `root` has no other data.
    """

    def __init__(self, root: Path, may_read_converted: bool = True) -> None:
        self._root = root
        self._recorded: dict[Path, frozenset[Path] | None] = {}
        self._converted: list[Path] = []
        self._skips = 0
        self._may_read_converted = may_read_converted

    def files(self, visited: list[Path] | None = None) -> Iterator[Path]:
        """Yield them in name order. The folders on the way are added to `visited`."""
        yield from self._visit(self._root, frozenset(), [] if visited is None else visited)
        self._tell_of_converted()

    def subfolders(self, is_data: Callable[[Path], bool]) -> list[Path]:
        """Return the root's folders, but for those that hold outputs and no data."""
        folders = []
        for folder in (self._root / name for name, is_folder in _entries(self._root) if is_folder):
            skips = self._skips
            has_data = any(map(is_data, self._visit(folder, frozenset(), [])))
            if has_data or (self._skips == skips and folder.name != RUNS):
                folders.append(folder)
        self._tell_of_converted()
        return folders

    def is_output(self, path: Path) -> bool:
        """Whether roaddet wrote this file, which lies below the root."""
        recorded = self._recorded_in(path.parent)
        return recorded is None or path in recorded

    @cached_property
    def _reads_converted(self) -> bool:
        if not self._may_read_converted:
            return False
        others = Walk(self._root, may_read_converted=False)._visit(self._root, frozenset(), [])
        return all(file.suffix.lower() in _NOTES for file in others)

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

    def _tell_of_converted(self) -> None:
        for folder in self._converted:
            _log_once(f"What convert wrote in {folder.absolute()} is left out. To read it, give that folder.")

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
        is_converted = is_marked or CONVERT in record.files
        if is_root or (is_converted and self._reads_converted):
            record.files.pop(CONVERT, None)
        else:
            if is_converted and RUNS not in folder.relative_to(self._root).parts:
                self._converted.append(folder)
            if record.was_empty or is_marked or os.path.lexists(folder / DRAWINGS_MARK):
                return None
        return frozenset(folder / name for names in record.files.values() for name in names)


def _entries(folder: Path) -> list[tuple[str, bool]]:
    """Return each visible name, and whether it is a folder's."""
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder))
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {first_line(error)}.") from None
    return [entry for entry in entries if not entry[0].startswith(".") and entry[0] != "__MACOSX"]


def walk_files(folder: Path, visited: list[Path] | None = None) -> Iterator[Path]:
    return Walk(folder).files(visited)


def list_files(folder: Path, visited: list[Path] | None = None) -> list[Path]:
    return list(walk_files(folder, visited))
