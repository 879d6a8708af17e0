"""Files within a data set that list its splits: a manifest, VOC's `ImageSets`, or a plain `train.txt`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.data.layout.listing import IMAGE_SETS, Listing, PathIndex, is_in_label_folder
from roaddet.data.layout.yolo import manifests_in, places_of
from roaddet.data.load_report import LoadReport
from roaddet.formats.images import is_image
from roaddet.formats.split_names import TRAIN, TRAINVAL, split_named, splits_among, splits_of_folders
from roaddet.formats.yolo_manifest import Manifest

# VOC's other folders of lists divide the same images in other ways.
_DETECTION_LISTS = "main"
_LIST_FOLDERS = frozenset({"splits", "split", "lists"})


@dataclass
class SplitLists:
    """The splits of each listed file. One that is listed for no split in particular has none."""

    splits: dict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    complete: set[Path] = field(default_factory=set)  # folders whose training images are all listed

    def leaves_out(self, file: Path) -> bool:
        return bool(self.complete) and file not in self.splits and not self.complete.isdisjoint(file.parents)


def listed_by_manifest(places: Mapping[str, Sequence[Path]], files: Sequence[Path]) -> dict[Path, set[str]]:
    """Return the splits of those `files` that are among a split's `places`, or in one of its folders."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    known, splits = set(files), defaultdict(set)
    for split, own in places.items():
        for place in own:
            if place in known:
                splits[place].add(split)
            if is_image(place):
                continue
            below = {f.relative_to(place).parts: f for f in by_folder if f.is_relative_to(place)}
            for folder, inner in splits_of_folders(below).items():
                for file in by_folder[below[folder]]:
                    # `train: images` does not make images/test a training set.
                    splits[file].add(inner if inner and split == TRAIN else split)
    return splits


def read_split_lists(listing: Listing, files: Sequence[Path]) -> SplitLists:
    """Find the splits of `files`, which are images or, where those are missing, label files."""
    lists, manifests = SplitLists(), manifests_in(listing)
    by_folder = defaultdict(list)
    for path in listing.with_suffix(".txt"):
        by_folder[path.parent].append(path)
    homes = {home: paths for folder, paths in by_folder.items() if (home := _home(folder, listing.root))}
    for folder, paths in by_folder.items():
        if folder.name.lower() == _DETECTION_LISTS and (home := _home(folder, listing.root)):
            homes[home] = paths
    for folder in by_folder.keys() - homes.keys():
        if not is_in_label_folder(listing.name_of(folder / "_")):
            stems = {image.stem for image in listing.images_by_folder.get(folder, ())}
            if paths := [p for p in by_folder[folder] if p.stem not in stems and _may_be_list(p)]:
                homes[folder] = paths

    below = defaultdict(list)
    if wanted := homes.keys() | {path.parent for path in manifests}:
        homes_of = {folder: wanted & {folder, *folder.parents} for folder in {file.parent for file in files}}
        for file in files:
            for home in homes_of[file.parent]:
                below[home].append(file)
    for path, manifest in manifests.items():
        if _add(lists, path.parent, _of_manifest(manifest, path, below[path.parent])):
            homes.pop(path.parent, None)
    for home, paths in homes.items():
        _add(lists, home, _of_text_files(paths, home, listing, below[home]))
    return lists


def home_of_list(path: Path) -> Path:
    """Return the folder of the data set whose images the text file at `path` lists."""
    return _home(path.parent, Path(path.anchor)) or path.parent


def files_in_list(path: Path, listing: Listing, files: Sequence[Path]) -> set[Path]:
    """Return those `files` that the text file at `path` lists."""
    listed = list(_Index(home_of_list(path), listing, files).listed_in(path))
    if not listed:
        raise UserError(
            f"{path} lists no labelled image of {home_of_list(path)}. Give the data set's folder."
        )
    for namesakes in (each for each in listed if len(set(each)) > 1):
        raise UserError(f"A line of {path} could be {namesakes[0]} or {namesakes[-1]}. Add its folder.")
    return {each[0] for each in listed}


def any_in_list(path: Path, listing: Listing, files: Sequence[Path]) -> set[Path]:
    """Return those `files` that any line of the text file at `path` could mean."""
    return set().union(*_Index(home_of_list(path), listing, files).listed_in(path))


class _Index:
    """Finds `files` by the lines of a list in the data set at `home`."""

    def __init__(self, home: Path, listing: Listing, files: Sequence[Path]) -> None:
        start = len(home.as_posix().rstrip("/")) + 1
        self._by_stem = PathIndex((file.as_posix()[start:].rpartition(".")[0], file) for file in files)
        self._label_suffixes = tuple(listing.label_suffixes)

    def listed_in(self, path: Path) -> Iterator[list[Path]]:
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            # The name may be followed by a flag, a class or the label file.
            for name in dict.fromkeys([line, line.rsplit(maxsplit=1)[0]]):
                name = name.strip('"')
                has_suffix = is_image(PureWindowsPath(name)) or name.lower().endswith(self._label_suffixes)
                stem = name.rpartition(".")[0] if has_suffix else name
                if found := name.strip("./\\") and self._by_stem.find(stem):
                    yield found
                    break


def _add(lists: SplitLists, home: Path, splits: Mapping[Path, set[str]]) -> bool:
    for file, own in splits.items():
        lists.splits[file] |= own
    if any(TRAIN in own or TRAINVAL in own for own in splits.values()):
        lists.complete.add(home)
    return bool(splits)


def _home(folder: Path, root: Path) -> Path | None:
    """Return the data set below `root` that a folder of lists belongs to."""
    for each in (folder, folder.parent):
        if each.name.lower() in {IMAGE_SETS, *_LIST_FOLDERS} and each.parent.is_relative_to(root):
            return each.parent
    return None


def _may_be_list(path: Path) -> bool:
    return any(word in path.stem.lower() for word in ("train", "val", "test", "default"))


def _of_manifest(manifest: Manifest, path: Path, files: Sequence[Path]) -> dict[Path, set[str]]:
    """Ignore a manifest that no longer leads to its training images."""
    with suppress(UserError):
        splits = listed_by_manifest(places_of(manifest, path, [], LoadReport()), files)
        if any(TRAIN in own for own in splits.values()):
            return splits
    return {}


def _of_text_files(
    paths: Sequence[Path], home: Path, listing: Listing, files: Sequence[Path]
) -> dict[Path, set[str]]:
    named = splits_among(path.stem for path in paths)
    # Beside train.txt, VOC's crack_train.txt lists the same images for one class.
    named = {stem: split for stem in named if (split := split_named(stem))} or named
    if not named:
        return {}
    index = _Index(home, listing, files)
    splits: dict[Path, set[str]] = defaultdict(set)
    for path in paths:
        if path.stem in named or path.stem.lower() == "default":  # CVAT's name for no subset
            for files_named in index.listed_in(path):
                # Namesakes in several folders are left to those folders' names.
                is_clear = path.stem in named and len({file.parent for file in files_named}) == 1
                for file in files_named:
                    splits[file] |= {named[path.stem]} if is_clear else set()
    return splits
