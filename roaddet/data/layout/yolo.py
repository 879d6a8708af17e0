"""Where a YOLO data set keeps its class names and its splits."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, common_folder, read_text
from roaddet.data.layout.listing import Listing, list_dataset, without_kind_folders
from roaddet.data.load_report import LoadReport
from roaddet.formats import image_list, yolo, yolo_manifest
from roaddet.formats.images import is_image
from roaddet.formats.split_names import TEST, split_named
from roaddet.formats.yolo import RowMeaning
from roaddet.formats.yolo_manifest import Manifest

_MANIFESTS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAMES_FILES = (*_MANIFESTS, "classes.txt", "obj.names", "classes.names", "_darknet.labels")
_LEVELS_UP = 2
_MOST_MANIFESTS = 16  # in one folder; more are a file for each image


def label_files(listing: Listing) -> list[Path]:
    return [path for path in listing.with_suffix(".txt") if path.name.lower() not in _NAMES_FILES]


def names_files_above(folder: Path) -> list[Path]:
    """Return where a file could name the classes of a data set in `folder`, nearest first."""
    spellings: list[str] = []
    for name in _NAMES_FILES:
        stem, suffix = name.split(".")
        spellings += dict.fromkeys([name, name.capitalize(), name.upper(), f"{stem.upper()}.{suffix}"])
    return [place / name for place in (folder, *folder.parents[:_LEVELS_UP]) for name in spellings]


def yaml_files_above(folder: Path) -> list[Path]:
    """Return the files that could be the manifest of a data set, of which `folder` may be one split."""
    files = []
    for place in absolute_path(folder).parents[: 2 * _LEVELS_UP]:  # the root may be two levels up itself
        with suppress(OSError):
            names = [e.name for e in os.scandir(place) if e.name.lower().endswith(yolo_manifest.SUFFIXES)]
            files += [place / name for name in sorted(names)[:_MOST_MANIFESTS]]
    return files


def _manifests_leading_to(listing: Listing) -> list[Path]:
    """Return the manifests of any name above the listing's files that name some of its images."""
    homes = {listing.root, *listing.root.parents[:_LEVELS_UP]}
    leading = []
    for path in yaml_files_above(listing.root / "_"):
        if path.parent in homes and path.name.lower() not in _NAMES_FILES:
            with suppress(UserError):  # any other program's YAML
                places = set().union(*places_of(yolo_manifest.read(path), [], LoadReport()).values())
                folders = (each for folder in listing.images_by_folder for each in (folder, *folder.parents))
                if places and not places.isdisjoint([*listing.images, *folders]):
                    leading.append(path)
    return [manifest.path for manifest in manifests_among(leading)]


def manifests_among(files: Iterable[Path]) -> list[Manifest]:
    """Return each folder's manifest: the one with a usual name, or else its only one."""
    by_folder = defaultdict(list)
    for path in files:
        if path.suffix.lower() in yolo_manifest.SUFFIXES:
            by_folder[path.parent].append(path)
    manifests = []
    for paths in by_folder.values():
        own = []
        usual = [path for path in paths if path.name.lower() in _MANIFESTS]
        for path in usual[:1] or paths[:_MOST_MANIFESTS]:
            with suppress(UserError):  # any other program's YAML
                if (manifest := yolo_manifest.read(path)).splits or manifest.keypoint_numbers:
                    own.append(manifest)
        if len(own) == 1:
            manifests += own
    return manifests


def row_meaning(listing: Listing, classes: Sequence[str] | None, given: Manifest | None = None) -> RowMeaning:
    """Find the class names and keypoints of the rows.

    `given` is the manifest that the user named. Without names in it, they are found as for a folder.
    """
    if given:
        if names := _names_in(given):
            return RowMeaning(names, given.path, given.keypoint_numbers)
        beside = [path for path in names_files_above(given.path.parent) if path.parent == given.path.parent]
        return RowMeaning(*_names_of_ids(listing, classes, beside), given.keypoint_numbers)
    above = [path for path in names_files_above(listing.root) if path.is_file()]
    above = sorted([*above, *_manifests_leading_to(listing)], key=lambda path: -len(path.parts))
    manifests = manifests_among(listing.others) or manifests_among(above)
    keypoint_numbers = manifests[0].keypoint_numbers if manifests else 0
    return RowMeaning(*_names_of_ids(listing, classes, above), keypoint_numbers)


def _names_of_ids(
    listing: Listing, classes: Sequence[str] | None, above: Sequence[Path]
) -> tuple[Sequence[str], Path | None]:
    """Return the names of the ids, and the file that gave them."""
    inside = [p for p in listing.others if p.name.lower() in _NAMES_FILES or p.suffix.lower() == ".names"]
    names_by_file = {path: names for path in inside if (names := _read_names(path))}
    inside = list(names_by_file)
    for path in [] if inside else [*(each.path for each in manifests_among(listing.others)), *above]:
        if not names_by_file and path.is_file() and (names := _read_names(path)):
            names_by_file[path] = names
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
    if not inside:
        return names, longest
    stems = {image.stem for image in listing.images}
    labelled = {_collection(listing, path) for path in label_files(listing) if path.stem in stems}
    named = {_collection(listing, path) for path in inside}
    if named <= labelled and None not in named and (unnamed := labelled - named - {None}):
        raise UserError(
            f"{longest} names its own folder's ids, and nothing names those of {min(map(str, unnamed))}. "
            f"If they are the same, move it to {listing.root}. If not, list the folders: [A,B]."
        )
    return names, longest


def _collection(listing: Listing, path: Path) -> str | None:
    """Return the file's top folder, unless that only says `labels` or `train`."""
    folders = without_kind_folders(listing.name_of(path)).parts[:-1]
    return folders[0] if folders and not split_named(folders[0]) else None


def _read_names(path: Path) -> list[str]:
    if path.suffix.lower() in yolo_manifest.SUFFIXES:
        return _names_in(yolo_manifest.read(path))
    return yolo.read_names(path)


def _names_in(manifest: Manifest) -> list[str]:
    names = manifest.names
    return names if isinstance(names, list) else yolo.read_names(_located(names, manifest))


def places_of(manifest: Manifest, needed: Sequence[str], load_report: LoadReport) -> dict[str, list[Path]]:
    """Return the folders and images of each split.

    A path that leads nowhere is an error only in a `needed` split. Exports name a test split whether they
    have one or not.
    """
    places: dict[str, list[Path]] = defaultdict(list)
    written_as: dict[Path, str] = {}
    for split, entries in manifest.splits.items():
        with nullcontext() if split in needed and split != TEST else suppress(UserError):
            images = [entry for entry in entries if is_image(Path(entry))]
            places[split] += _images(images, manifest.path, manifest, load_report)
            for written in (entry for entry in entries if not is_image(Path(entry))):
                place = _located(written, manifest)
                first = written_as.setdefault(place, written)
                if PureWindowsPath(first) != PureWindowsPath(written):
                    raise UserError(
                        f"In {manifest.path}, both {first} and {written} lead to {place}. Mend them."
                    )
                places[split] += [place] if place.is_dir() else _listed_images(place, manifest, load_report)
    return places


def list_places(places: Mapping[str, Sequence[Path]], path: Path, label_suffixes: Collection[str]) -> Listing:
    """List the folders that the manifest at `path` leads to, with the labels beside them."""
    folders = dict.fromkeys(
        place.parent if is_image(place) else place for own in places.values() for place in own
    )
    images: dict[Path, None] = {}
    others: dict[Path, None] = {}
    for folder in folders:
        listing = list_dataset(folder, label_suffixes)
        images |= dict.fromkeys(listing.images)
        others |= dict.fromkeys(listing.others)
    homes = list({file.parent for file in images | others})
    is_on_their_drive = all(home.anchor == path.anchor for home in homes)
    root = common_folder([path.parent, *homes] if is_on_their_drive else homes)
    return Listing(root, list(images), list(others))


def _listed_images(list_file: Path, manifest: Manifest, load_report: LoadReport) -> list[Path]:
    lines = []
    for names in image_list.parse(read_text(list_file)):
        if image := next((name for name in names if is_image(Path(name))), None):
            lines.append(image)
        elif not names[0].startswith("#"):
            raise UserError(f"{list_file}, named in {manifest.path}, should list images, one a line.")
    return _images(lines, list_file, manifest, load_report)


def _images(lines: Sequence[str], source: Path, manifest: Manifest, load_report: LoadReport) -> list[Path]:
    images = {line: _find(line, source.parent, manifest) for line in lines}
    for line, image in images.items():
        if image is None:
            load_report.add("listed images left out, picture not found", line)
    if lines and not any(images.values()):
        raise UserError(f"None of the images that {source} lists is there, or below {manifest.path.parent}.")
    return list(filter(None, images.values()))


def _located(written: str, manifest: Manifest) -> Path:
    home = manifest.path.parent
    if found := _find(written, home, manifest):
        return found
    raise UserError(f"{manifest.path} leads to {written}, which is neither there nor anywhere below {home}.")


def _find(written: str, beside: Path, manifest: Manifest) -> Path | None:
    """Return what a path means here, though it may be written for another computer or working directory."""
    written, root = (text.replace("\\", "/") for text in (written, manifest.root))
    found = next(filter(os.path.exists, _candidates(written, beside, root, manifest.path.parent)), None)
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
    # A last name alone, such as `images`, could be another split's.
    yield from (home.joinpath(*parts[start:]) for start in range(len(parts) - 1))
    yield beside / written
    if parts and (len(parts) == 1 or not split_named(parts[-2])):
        yield home / parts[-1]
