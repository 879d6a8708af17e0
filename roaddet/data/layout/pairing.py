"""Which labels belong to which image, also where a tool has changed the name on the way."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath

from roaddet.core.errors import UserError
from roaddet.data.layout.listing import Listing, PathIndex, plain_folders
from roaddet.data.layout.names import loose_path, loose_stem, simplified
from roaddet.formats.split_names import split_named

# Label Studio puts eight hexadecimal digits before the name of an upload.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}_(?=.)")

Place = Callable[[Path], Hashable]
Spelling = Callable[[str], str]


@dataclass(frozen=True)
class Pairing:
    images: dict[Path, Path | None]  # of each label file that is in no conflict
    conflicts: list[str]  # a message for each of the others


def pair_by_stem(listing: Listing, label_files: Sequence[Path]) -> Pairing:
    """Find the image of each label file: the one of its stem in the matching folder.

    Only where no folders match does the stem alone decide. Otherwise a label whose image is missing would
    land on a namesake from another split.
    """
    if not label_files or not listing.images:
        return Pairing(dict.fromkeys(label_files), [])
    matches = _matches(listing.images, label_files, _exact_place(listing), _loose_place(listing))
    if not any(matches.values()):
        matches = _matches(listing.images, label_files, _anywhere, _anywhere)

    pairs: dict[Path, Path | None] = {}
    label_of: dict[Path, Path] = {}
    conflicts = []
    for label, images in matches.items():
        if len(images) > 1:
            conflicts.append(f"{label} could belong to {images[0]} or {images[1]}. Rename or remove one.")
        elif images and label_of.setdefault(images[0], label) != label:
            conflicts.append(
                f"{images[0]} has two label files: {label_of[images[0]]} and {label}. Remove one."
            )
        else:
            pairs[label] = images[0] if images else None
    return Pairing(pairs, conflicts)


def images_in_doubt(listing: Listing, images: Sequence[Path], unmatched: Sequence[Path]) -> dict[Path, None]:
    """Return those `images` that have an `unmatched` label file in their folder or of their name."""
    if not unmatched:
        return {}
    place = _loose_place(listing)
    places = {place(label.parent) for label in unmatched}
    stems = {loose_stem(label.stem) for label in unmatched}
    # A label file in a folder that has no images, such as labels/train/old, casts doubt on the one above.
    known = set(map(place, listing.images_by_folder))
    places |= {next((own[:n] for n in range(len(own), -1, -1) if own[:n] in known), own) for own in places}
    return dict.fromkeys(p for p in images if place(p.parent) in places or loose_stem(p.stem) in stems)


def images_named(listing: Listing, names: Sequence[str], source: Path) -> list[Path | None]:
    """Return the image for each of the `names` in `source`, a label file for many images."""
    # annotations/instances_val.json means val/0001.jpg, never train/0001.jpg
    split = split_named(source.stem)
    folders = listing.images_by_folder
    parts = {folder: list(filter(None, listing.name_of(folder).split("/"))) for folder in folders}
    own = [f for f in folders if any(f"_{source.stem}".endswith(f"_{part}") for part in parts[f])]
    own = own or [f for f in folders if split and split in map(split_named, parts[f])]
    label_folder = listing.name_of(source.parent)
    by_name = {listing.name_of(image): image for image in listing.images} if own else {}
    found = [by_name.get(name) if "/" in name else None for name in names]  # a whole path may lead anywhere

    def look_among(images: Sequence[Path], spell: Spelling, spell_name: Spelling) -> None:
        """Fill in what is still missing, from the images that are still free."""
        taken = set(found) if spell is not str else set()
        if all(found) or taken.issuperset(images):
            return
        index = PathIndex((spell(listing.name_of(p)), p) for p in images if p not in taken)
        beside = label_folder and spell(f"{label_folder}/_")[:-1]
        for row, name in ((row, spell_name(name)) for row, name in enumerate(names) if not found[row]):
            if PureWindowsPath(name).anchor or ".." in name.split("/"):  # a path on the labeller's computer
                name = name if index.find(name) else PureWindowsPath(name).name
            matches = index.find(beside + name) or index.find(name)
            if len(matches) > 1 and spell is str:
                raise UserError(f"{name} in {source} could be {matches[0]} or {matches[1]}. Rename one.")
            if len(matches) == 1:
                found[row] = matches[0]

    images = [image for folder in own or folders for image in folders[folder]]
    look_among(images, str, str)
    exact = list(found)
    for spell, spell_name in ((loose_path, loose_path), (loose_path, _unprefixed), (_unprefixed, loose_path)):
        look_among(images, spell, spell_name)
    claims = Counter(found)
    return [image if sure or claims[image] == 1 else None for image, sure in zip(found, exact, strict=True)]


def _matches(
    images: Sequence[Path], labels: Sequence[Path], exact: Place, loose: Place
) -> dict[Path, list[Path]]:
    by_key = defaultdict(list)
    for image in images:
        by_key[exact(image.parent), image.stem].append(image)
    matches = {label: by_key.get((exact(label.parent), label.stem), []) for label in labels}

    def bare(stem: str) -> str:
        return _UPLOAD_PREFIX.sub("", loose_stem(stem))

    # Never without the prefix on both sides: a date has eight digits too.
    for of_label, of_image in ((loose_stem, loose_stem), (bare, loose_stem), (loose_stem, bare)):
        if not (unmatched := [label for label, own in matches.items() if not own]):
            break
        taken = {image for own in matches.values() for image in own}
        free, claims = defaultdict(list), defaultdict(list)
        for image in (image for image in images if image not in taken):
            free[loose(image.parent), of_image(image.stem)].append(image)
        for label in unmatched:
            claims[loose(label.parent), of_label(label.stem)].append(label)
        matches |= {own[0]: free[key] for key, own in claims.items() if len(own) == len(free[key]) == 1}
    return matches


def _anywhere(folder: Path) -> None:
    return None


def _exact_place(listing: Listing) -> Callable[[Path], tuple[str, ...]]:
    return cache(lambda folder: tuple(plain_folders(listing.name_of(folder / "_"))))


def _loose_place(listing: Listing) -> Callable[[Path], tuple[str, ...]]:
    """Return a key under which `images/Valid` and `labels/val` are one place, and `test1` and `test2` two."""
    exact = _exact_place(listing)

    def plain(name: str) -> str:
        return split + re.sub(r"\D", "", name) if (split := split_named(name)) else simplified(name)

    return cache(lambda folder: tuple(map(plain, exact(folder))))


def _unprefixed(name: str) -> str:
    folders, slash, last = loose_path(name).rpartition("/")
    return folders + slash + _UPLOAD_PREFIX.sub("", last)
