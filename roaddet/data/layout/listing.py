"""Listing a data set's files, and finding one by a path that starts at another folder."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from roaddet.core.files import absolute_path, common_folder
from roaddet.data.layout.masks import Mask, find_masks
from roaddet.data.layout.names import IMAGE_FOLDERS, IMAGE_SETS, LABEL_FOLDERS, MASK_FOLDERS
from roaddet.data.layout.walking import list_files
from roaddet.formats.images import is_image

_KIND_FOLDERS = IMAGE_FOLDERS | LABEL_FOLDERS


@dataclass(frozen=True)
class Listing:
    """The files of a data set. All are absolute and below `root`."""

    root: Path
    images: list[Path]
    others: list[Path]
    folders: Sequence[Path] = ()  # those that were searched
    masks: Sequence[Mask] = ()  # which are not among `images`
    label_suffixes: Collection[str] = ()  # of all formats

    def name_of(self, path: Path) -> str:
        return path.as_posix().removeprefix(self.root.as_posix()).lstrip("/")

    @cached_property
    def images_by_folder(self) -> dict[Path, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            images[image.parent].append(image)
        return dict(images)

    def with_suffix(self, suffix: str) -> list[Path]:
        return [path for path in self.others if path.suffix.lower() == suffix]


def list_dataset(folder: Path, label_suffixes: Collection[str]) -> Listing:
    """List the files in `folder`. Given only the images or only the labels, find the other half beside."""
    folder = absolute_path(folder)
    folders: list[Path] = []
    root, files = folder, list_files(folder, folders)
    stems = {path.stem for path in files if is_image(path)}
    has_images = bool(stems)
    labels = {
        path.relative_to(folder)
        for path in files
        if path.suffix.lower() in label_suffixes and (path.stem in stems or not stems)
    }
    own, other = (IMAGE_FOLDERS, LABEL_FOLDERS) if has_images else (LABEL_FOLDERS, IMAGE_FOLDERS)
    counterparts = _counterparts(folder, own, other) if has_images or labels else []
    if has_images and not labels and not counterparts:
        counterparts = _counterparts(folder, own, MASK_FOLDERS)
    maybe_masks: list[Path] = []
    for counterpart in counterparts:
        beside = list_files(counterpart, folders)
        added = [path for path in beside if is_image(path) != has_images]
        if has_images and labels:  # a label file that lies beside its image too is read from there
            added = [path for path in added if path.relative_to(counterpart) not in labels]
        if added or not labels:
            root = common_folder([root, counterpart])
            files += added
            maybe_masks += filter(is_image, beside if has_images else [])
    if root != folder:
        for lists in (path for path in root.iterdir() if path.name.lower() == IMAGE_SETS and path.is_dir()):
            files += list_files(lists, folders)
    images = list(filter(is_image, files))
    label_stems = {path.stem for path in files if path.suffix.lower() in label_suffixes}
    if masks := find_masks(images + maybe_masks, label_stems):
        mask_paths = {mask.path for mask in masks}
        images = [image for image in images if image not in mask_paths]
    others = [path for path in files if not is_image(path)]
    return Listing(root, images, others, folders, masks, label_suffixes)


class PathIndex[Value]:
    """Looks things up by a path that may start at another folder than their own."""

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._by_path: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        for name, value in entries:
            path, *shorter = _endings(name)
            self._by_path[path].append(value)
            for ending in shorter:
                self._by_ending[ending].append(value)

    def find(self, name: str) -> list[Value]:
        """Return the entries with this path; else those whose path ends in it; else those that it ends in."""
        path, *shorter = _endings(name)
        choices = (self._by_path.get(path), self._by_ending.get(path), *map(self._by_path.get, shorter))
        return next(filter(None, choices), [])


def _endings(name: str) -> list[tuple[str, ...]]:
    """Return the path's endings, longest first, without the folders that only say "images"."""
    path = PurePosixPath(name.replace("\\", "/"))
    parts = (*(part for part in path.parts[:-1] if part.lower() not in IMAGE_FOLDERS), path.name)
    return [parts[start:] for start in range(len(parts))]


def without_kind_folders(name: str) -> PurePosixPath:
    """Return a file's name without the folders that only say "images" or "labels"."""
    return PurePosixPath(*plain_folders(name), name.rpartition("/")[2])


def plain_folders(name: str) -> list[str]:
    return [folder for folder in name.split("/")[:-1] if folder.lower() not in _KIND_FOLDERS]


def _counterparts(folder: Path, own: frozenset[str], other: frozenset[str]) -> list[Path]:
    """Return for `images` the `labels` beside it; for `images/train`, `labels/train`; and the reverse."""
    for half in (folder, folder.parent):
        if half.name.lower() in own:
            subfolder = [part for part in folder.relative_to(half).parts if part.lower() not in own]
            beside = [path for path in sorted(half.parent.iterdir()) if path.name.lower() in other]
            if found := list(filter(Path.is_dir, (path.joinpath(*subfolder) for path in beside))):
                return found
    return []
