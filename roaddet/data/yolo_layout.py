"""Where a YOLO data set keeps its class names and its parts."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, read_text
from roaddet.data.layout import Listing, list_dataset, without_kind_folders
from roaddet.data.tally import Tally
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
    # LabelImg adds to a folder's list as classes turn up, so a shorter one may be the start of a longer.
    longest = max(names_by_file, key=lambda path: len(names_by_file[path]))
    names = names_by_file[longest]
    for path, others in names_by_file.items():
        if others != names[: len(others)]:
            raise UserError(
                f"{longest} and {path} name the classes differently. Remove the one that is wrong."
            )
    stems = {image.stem for image in listing.images}
    labelled = {_collection(listing, path) for path in label_files(listing) if path.stem in stems}
    named = {_collection(listing, path) for path in inside}
    if named and named <= labelled and None not in named and (unnamed := labelled - named - {None}):
        raise UserError(
            f"{longest} names its own folder's ids, and nothing names those of {min(map(str, unnamed))}. "
            f"If they are the same, move it to {listing.root}. If not, list the folders: [A,B]."
        )
    return names, longest


def _collection(listing: Listing, path: Path) -> str | None:
    """The file's top folder, unless that only says `labels` or `train`."""
    folders = without_kind_folders(listing.name_of(path)).parts[:-1]
    return folders[0] if folders and not yolo_manifest.part_named(folders[0]) else None


def names_in(manifest: Manifest, path: Path) -> list[str]:
    if isinstance(manifest.names, list):
        return manifest.names
    return yolo.read_names(_located(manifest.names, path.parent, manifest, path))


def list_parts(manifest: Manifest, path: Path, wanted_parts: Sequence[str], tally: Tally) -> Listing:
    """The pictures of these parts of the manifest at `path`, or of all, with the files beside them."""
    names = [name for name in manifest.parts if name in wanted_parts or not wanted_parts]
    if wanted_parts and not names and list(manifest.parts) == ["train"]:
        tally.remarks.append(f"{path} has no `{wanted_parts[0]}` part, so its `train` images are taken")
        names = ["train"]
    if not names:
        missing = wanted_parts[0] if wanted_parts else "train"
        raise UserError(f"{path} names no `{missing}` images. Give the folder that holds them.")
    images: dict[Path, None] = {}
    others: dict[Path, None] = {}
    written_as: dict[Path, str] = {}
    for name in names:
        for written in manifest.parts[name]:
            if name == "test" and not wanted_parts and not _find(written, path.parent, manifest, path):
                continue  # exports name a test part whether they have one or not
            place = _located(written, path.parent, manifest, path)
            if written_as.setdefault(place, written) != written:
                raise UserError(
                    f"In {path}, both {written_as[place]} and {written} lead to {place}. Mend them."
                )
            listed = None if place.is_dir() else _listed_pictures(place, manifest, path, tally)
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


def _listed_pictures(list_file: Path, manifest: Manifest, path: Path, tally: Tally) -> set[Path]:
    lines = [line.strip() for line in read_text(list_file).splitlines() if line.strip()]
    if not all(is_image(Path(line)) for line in lines):
        raise UserError(f"{list_file}, named in {path}, should list pictures, one a line.")
    pictures = {line: _find(line, list_file.parent, manifest, path) for line in lines}
    for line, picture in pictures.items():
        tally.add("listed images left out, picture not found", line, picture is None)
    if not any(pictures.values()):
        raise UserError(f"None of the pictures that {list_file} lists is there, or below {path.parent}.")
    return set(filter(None, pictures.values()))


def _located(written: str, beside: Path, manifest: Manifest, path: Path) -> Path:
    if found := _find(written, beside, manifest, path):
        return found
    raise UserError(f"{path} leads to {written}, which is neither there nor anywhere below {path.parent}.")


def _find(written: str, beside: Path, manifest: Manifest, path: Path) -> Path | None:
    """What a path means here, though it may be written for another computer or working directory."""
    written, root = (text.replace("\\", "/") for text in (written, manifest.root))
    found = next(filter(os.path.exists, _candidates(written, beside, root, path.parent)), None)
    return found and absolute_path(found)


def _candidates(written: str, beside: Path, root: str, home: Path) -> Iterator[Path]:
    is_absolute = bool(PureWindowsPath(written).anchor)
    parts = [part for part in PureWindowsPath(written).parts[is_absolute:] if part != ".."]
    if is_absolute:
        yield Path(written)
    else:
        # Roboflow writes ../train/images for a folder that lies beside its data.yaml.
        yield from (folder.joinpath(*parts) for folder in (beside, home))
        yield home / root / written
        yield from (home.joinpath(*PureWindowsPath(root).parts[-1:], *parts), home.parent.joinpath(*parts))
    # A last name alone, such as `images`, could be another part's.
    yield from (home.joinpath(*parts[start:]) for start in range(len(parts) - 1))
    yield beside / written
    if parts and (len(parts) == 1 or not yolo_manifest.part_named(parts[-2])):
        yield home / parts[-1]
