"""Where a YOLO data set keeps its class names and its parts."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.data.layout import Listing, list_dataset
from roaddet.formats import yolo, yolo_manifest
from roaddet.formats.images import is_image
from roaddet.formats.yolo_manifest import Manifest

_NAMES_FILES = (
    "data.yaml",
    "data.yml",
    "dataset.yaml",
    "classes.txt",
    "obj.names",
    "classes.names",
    "_darknet.labels",
)
_LEVELS_UP = 2


def label_files(listing: Listing) -> list[Path]:
    return [path for path in listing.with_suffix(".txt") if path.name not in _NAMES_FILES]


def names_files_above(folder: Path) -> list[Path]:
    """Where a file could name the classes of a data set in `folder`, nearest first."""
    return [place / name for place in (folder, *folder.parents[:_LEVELS_UP]) for name in _NAMES_FILES]


def names_of_ids(listing: Listing, classes: Sequence[str] | None) -> tuple[Sequence[str], Path | None]:
    """The names of the ids, and the file that gave them."""
    inside = [path for path in listing.others if path.name in _NAMES_FILES or path.suffix == ".names"]
    above = [path for path in names_files_above(listing.root) if path.is_file()]
    names_by_file = {path: _read_names(path) for path in inside or above[:1]}
    if not names_by_file:
        # Numbers as classes pick ids; they do not rename them.
        return classes if classes and not all(name.isdecimal() for name in classes) else [], None
    (first, names), *others = names_by_file.items()
    for path, other_names in others:
        if other_names != names:
            raise UserError(f"{first} and {path} name the classes differently. Remove the one that is wrong.")
    return names, first


def names_in(manifest: Manifest, path: Path) -> list[str]:
    if isinstance(manifest.names, list):
        return manifest.names
    return yolo.read_names(_located(manifest.names, path.parent, manifest, path))


def list_parts(manifest: Manifest, path: Path, part: str | None) -> Listing:
    """The pictures of one part of the manifest at `path`, or of all, with the files beside them."""
    if not manifest.parts or (part and part not in manifest.parts):
        raise UserError(f"{path} names no `{part or 'train'}` images. Give the folder that holds them.")
    images: dict[Path, None] = {}
    others: dict[Path, None] = {}
    for name in [part] if part else manifest.parts:
        for written in manifest.parts[name]:
            try:
                place = _located(written, path.parent, manifest, path)
            except UserError:
                if part or name == "train":
                    raise
                continue  # exports name a test part whether they have one or not
            listed = None if place.is_dir() else _listed_pictures(place, manifest, path)
            for folder in [place] if listed is None else sorted({picture.parent for picture in listed}):
                listing = list_dataset(folder)
                wanted = [image for image in listing.images if listed is None or image in listed]
                unwanted = {i.stem for i in listing.images} - {i.stem for i in wanted}
                images |= dict.fromkeys(wanted)
                others |= dict.fromkeys(file for file in listing.others if file.stem not in unwanted)
    root = Path(os.path.commonpath([path.parent, *{file.parent for file in images | others}]))
    return Listing(root, list(images), list(others))


def _read_names(path: Path) -> list[str]:
    if path.suffix in yolo_manifest.SUFFIXES:
        return names_in(yolo_manifest.read(path), path)
    return yolo.read_names(path)


def _listed_pictures(list_file: Path, manifest: Manifest, path: Path) -> set[Path]:
    lines = [line.strip() for line in read_text(list_file).splitlines() if line.strip()]
    if not all(is_image(Path(line)) for line in lines):
        raise UserError(f"{list_file}, named in {path}, should list pictures, one a line.")
    return {_located(line, list_file.parent, manifest, path) for line in lines}


def _located(written: str, beside: Path, manifest: Manifest, path: Path) -> Path:
    """What a path means here, though it may be written for another computer or working directory."""
    for candidate in _candidates(
        written.replace("\\", "/"), beside, manifest.root.replace("\\", "/"), path.parent
    ):
        if os.path.exists(candidate):  # noqa: PTH110 (this is also False for a name that is too long)
            return Path(os.path.abspath(candidate))  # noqa: PTH100 (links stay)
    raise UserError(f"{path} leads to {written}, which is neither there nor anywhere below {path.parent}.")


def _candidates(written: str, beside: Path, root: str, home: Path) -> Iterator[Path]:
    """What lies with the manifest comes first, so that a copied data set never reads its original."""
    is_absolute = bool(PureWindowsPath(written).anchor)
    parts = [part for part in PureWindowsPath(written).parts[is_absolute:] if part != ".."]
    if not is_absolute:
        # Roboflow writes ../train/images for a folder that lies beside its data.yaml.
        yield from (folder.joinpath(*parts) for folder in (beside, home))
        yield home / root / written
        yield from (home.joinpath(*PureWindowsPath(root).parts[-1:], *parts), home.parent.joinpath(*parts))
    # A last name alone, such as `images`, could be another part's.
    yield from (home.joinpath(*parts[start:]) for start in range(len(parts) - 1))
    yield Path(written) if is_absolute else beside / written
    if parts and (len(parts) == 1 or parts[-2].lower() not in yolo_manifest.PART_NAMES):
        yield home / parts[-1]
