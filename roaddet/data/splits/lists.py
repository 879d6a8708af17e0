"""Files within a data set that list its splits: a manifest, VOC's `ImageSets`, or a plain `train.txt`."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import MAX_LABEL_BYTES, read_bytes, read_text
from roaddet.data.layout.listing import Listing, PathIndex
from roaddet.data.layout.names import IMAGE_FOLDERS, IMAGE_SETS, loose_path, simplified
from roaddet.data.layout.yolo import manifests_among, places_of
from roaddet.data.load_report import LoadReport
from roaddet.formats import image_list, yolo
from roaddet.formats.images import is_image
from roaddet.formats.split_names import TRAIN, TRAINVAL, split_named, splits_among, splits_of_folders
from roaddet.formats.yolo_manifest import Manifest

# VOC's other folders of lists divide the same images in other ways.
_DETECTION_LISTS = "main"
_LIST_FOLDERS = frozenset({"splits", "split", "lists"})
_IMAGE_NUMBER = re.compile(r"[-_ ]\d+$")
_LIST_WORDS = re.compile("train|trn|val|test|tst|dev|h[oe]ld.?out|default")


@dataclass
class SplitLists:
    """The splits of each listed file. One that is listed for no split in particular has none."""

    splits: dict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    complete: set[Path] = field(default_factory=set)  # folders whose training images are all listed

    def add(self, home: Path, splits: Mapping[Path, set[str]]) -> None:
        for file, own in splits.items():
            self.splits[file] |= own
        if any(TRAIN in own or TRAINVAL in own for own in splits.values()):
            self.complete.add(home)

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
            inner = splits_of_folders(below)
            # Neither `train: images` nor `val: images` takes images/test, where images/train lies beside it.
            is_divided = split == TRAIN or not {TRAIN, TRAINVAL}.isdisjoint(inner.values())
            for names, folder in below.items():
                for file in by_folder[folder]:
                    splits[file].add((inner[names] or split) if is_divided else split)
    return splits


def read_split_lists(listing: Listing, labelled: Sequence[Path], load_report: LoadReport) -> SplitLists:
    """Find the splits of the images. Where those are missing, `labelled` holds their label files."""
    lists = SplitLists()
    manifests, text_files = manifests_among(listing.others), _text_files_by_folder(listing)
    if not manifests and not text_files:
        return lists
    by_folder = defaultdict(list)
    for file in dict.fromkeys([*labelled, *listing.images]):
        by_folder[file.parent].append(file)
    below: dict[Path, list[Path]] = defaultdict(list, {listing.root: []})
    for folder, own in by_folder.items():
        for home in (folder, *folder.parents):
            below[home] += own
    divided = set()  # the first manifest or group of lists that names any of a folder's images divides it
    for manifest in manifests:
        home = manifest.path.parent
        if splits := _of_manifest(manifest, below.get(home, [])):
            lists.add(home, splits)
            divided.add(home)
    labelled_files = set(labelled)
    for home, paths in _homes_of_lists(text_files, listing.root, below.keys()):
        if home not in divided and (named := _splits_of_lists(paths)):
            index = _Index(home, below[home], labelled_files, listing.label_suffixes)
            if splits := _of_text_files(named, index, load_report):
                lists.add(home, splits)
                divided.add(home)
    return lists


def _text_files_by_folder(listing: Listing) -> dict[Path, list[Path]]:
    """Return the text files that could be lists, rather than the labels of an image."""
    stems, by_folder = {image.stem for image in listing.images}, defaultdict(list)
    for path in listing.with_suffix(".txt"):
        is_named_so = _LIST_WORDS.search(path.stem.lower())
        if is_named_so and (path.stem not in stems or _home(path.parent, listing.root)):
            by_folder[path.parent].append(path)
    return by_folder


def _homes_of_lists(
    text_files: Mapping[Path, list[Path]], root: Path, holding_files: Collection[Path]
) -> list[tuple[Path, list[Path]]]:
    """Return the folder that each group of lists divides, the likeliest groups first."""
    usual: dict[Path, list[Path]] = {}
    beside: dict[Path, list[Path]] = {}
    strays: dict[Path, list[Path]] = defaultdict(list)
    for folder, paths in text_files.items():
        if home := _home(folder, root):
            if home not in usual or folder.name.lower() == _DETECTION_LISTS:
                usual[home] = paths
        elif folder in holding_files:
            beside[folder] = paths
        else:
            strays[next(home for home in folder.parents if home in holding_files)] += paths
    return [*usual.items(), *beside.items(), *strays.items()]


def home_of_list(path: Path) -> Path:
    """Return the folder of the data set whose images the text file at `path` lists."""
    return _home(path.parent, Path(path.anchor)) or path.parent


def files_in_list(path: Path, home: Path, listing: Listing, labelled: Sequence[Path]) -> set[Path]:
    """Return the images below `home` that the text file at `path` lists."""
    files = list(dict.fromkeys([*labelled, *listing.images]))
    listed = _Index(home, files, set(labelled), listing.label_suffixes).find_all(read_text(path))
    if set(labelled).isdisjoint(set().union(*listed)):
        raise UserError(f"{path} lists no labelled image of {home}. Give the data set's folder.")
    for namesakes in (each for each in listed if len(each) > 1):
        raise UserError(f"A line of {path} could be {namesakes[0]} or {namesakes[-1]}. Add its folder.")
    return {each[0] for each in listed}


class _Index:
    """Finds the `files` below `home` that the lines of a list mean. Of namesakes, `labelled` ones win."""

    def __init__(
        self, home: Path, files: Sequence[Path], labelled: Collection[Path], label_suffixes: Collection[str]
    ) -> None:
        start = len(home.as_posix().rstrip("/")) + 1
        self._names = {file: file.as_posix()[start:].rpartition(".")[0] for file in files}
        self._exact = PathIndex((name, file) for file, name in self._names.items())
        self._labelled, self._label_suffixes = labelled, tuple(label_suffixes)

    def find_all(self, text: str) -> list[list[Path]]:
        """Return the files that each line could mean, for the lines that mean any."""
        found = []
        for names in image_list.parse(text):
            stems = [self._without_suffix(name) for name in names if name.strip("./\\")]
            matches = chain(map(self._exact.find, stems), map(self._find_loosely, stems))
            if files := next(filter(None, matches), None):
                found.append([file for file in files if file in self._labelled] or files)
        return found

    def _without_suffix(self, name: str) -> str:
        has_suffix = is_image(PureWindowsPath(name)) or name.lower().endswith(self._label_suffixes)
        return name.rpartition(".")[0] if has_suffix else name

    @cached_property
    def _loose(self) -> PathIndex[Path]:
        return PathIndex((loose_path(name), file) for file, name in self._names.items())

    @cached_property
    def _folder_names(self) -> set[str]:
        return {simplified(folder.name) for folder in {file.parent for file in self._names}} - IMAGE_FOLDERS

    def _find_loosely(self, name: str) -> list[Path]:
        """Find a file whose spelling has changed or, if its stem is unique, whose folder was renamed."""
        if files := self._loose.find(name := loose_path(name)):
            return files
        *folders, stem = name.split("/")
        folder = next((each for each in reversed(folders) if each not in IMAGE_FOLDERS), "")
        files = self._loose.find(stem)
        if len(files) != 1 or folder in self._folder_names:  # the folder is still there, and lacks the image
            return []
        splits = set(map(split_named, self._names[files[0]].split("/")[:-1])) - {None}
        return files if not splits or split_named(folder) in {None, *splits} else []


def _home(folder: Path, root: Path) -> Path | None:
    """Return the data set below `root` that a folder of lists belongs to."""
    for each in (folder, folder.parent):
        if each.name.lower() in {IMAGE_SETS, *_LIST_FOLDERS} and each.parent.is_relative_to(root):
            return each.parent
    return None


def _of_manifest(manifest: Manifest, files: Sequence[Path]) -> dict[Path, set[str]]:
    """Return the splits of `files`, or none if the manifest no longer leads to its training images."""
    with suppress(UserError):
        splits = listed_by_manifest(places_of(manifest, [], LoadReport()), files)
        if any(TRAIN in own for own in splits.values()):
            return splits
    return {}


def _splits_of_lists(paths: Sequence[Path]) -> dict[Path, set[str]]:
    """Return the split of each text file whose name tells one. CVAT's `default` lists images of none."""
    named = splits_among(path.stem for path in paths)
    plain = set(map(split_named, named))
    # Beside train.txt and val.txt, VOC's crack_val.txt lists the same images for one class.
    if not plain.isdisjoint({TRAIN, TRAINVAL}):
        named = {stem: split for stem, split in named.items() if split_named(stem) or split not in plain}
    unnamed: dict[Path, set[str]] = {path: set() for path in paths if path.stem.lower() == "default"}
    return {path: {named[path.stem]} for path in paths if path.stem in named} | (unnamed if named else {})


def _of_text_files(
    named: Mapping[Path, set[str]], index: _Index, load_report: LoadReport
) -> dict[Path, set[str]]:
    splits: dict[Path, set[str]] = defaultdict(set)
    for path, own in named.items():
        try:
            listed = index.find_all(read_text(path))
            # train_0001.txt is rather a label file whose image is gone, and may be empty.
            is_in_vain = not listed and not _IMAGE_NUMBER.search(path.stem) and not yolo.has_rows(path)
        except UserError:
            # A note that is called test.txt may be in any encoding. A list, whose ASCII names tell, may not.
            as_ascii = read_bytes(path, MAX_LABEL_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
            if index.find_all(as_ascii):
                raise
            listed, is_in_vain = [], True
        if is_in_vain:
            load_report.add("split lists ignored, as they name none of the images", path.name)
        for namesakes in listed:
            # Namesakes in several folders are left to those folders' names.
            is_clear = len({file.parent for file in namesakes}) == 1
            for file in namesakes:
                splits[file] |= own if is_clear else set()
    return splits
