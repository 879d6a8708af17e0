"""Which image files are masks, and of which photographs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.data.layout.names import MASK_WORDS, PHOTO_WORDS, loose_stem
from roaddet.formats.masks import looks_like_mask
from roaddet.formats.split_names import words_of

_EMPTY_WORDS = MASK_WORDS | PHOTO_WORDS | {"ground", "class", "object", "seg"}
_SEPARATORS = re.compile(r"[-_. ]+")
_MASKS_TO_PROBE = 3


@dataclass(frozen=True)
class Mask:
    path: Path
    photo: Path | None  # None if that is missing
    name: str | None  # the class, where the file's or its folder's name gives it


def find_masks(images: Sequence[Path], label_stems: Collection[str] = ()) -> list[Mask]:
    """Return the masks among `images`. Their names tell, and the pixels of a few of each kind confirm it.

    A mask is `a_crack.png` or `a.png` beside `a.jpg` or `a_raw.jpg`, or has such a name in a folder of masks.
    An `a_night.png` whose stem is among `label_stems` has labels of its own, and is a photograph.
    """
    place_of = cache(_place)
    suspects = [path for path in images if path.suffix.lower() == ".png" or place_of(path.parent)[1]]
    if not suspects:
        return []
    photos = defaultdict(list)
    for path in images:
        photos[place_of(path.parent)[0], loose_stem(path.stem)].append(path)
        for stem, ending in _stems_and_endings(path.stem):
            if ending.lower() in PHOTO_WORDS:
                photos[place_of(path.parent)[0], loose_stem(stem)].append(path)

    def as_mask(path: Path) -> tuple[Path | str, Mask] | None:
        """Return the mask with its kind: the folder of masks, or the ending of its name."""
        place, depth = place_of(path.parent)
        # In masks/crack or crack_masks, one more folder name gives the class.
        places = [(place, ""), *((place[:n] + place[n + 1 :], place[n]) for n in range(len(place)) if depth)]
        for stem, ending in [(path.stem, ""), *_stems_and_endings(path.stem)]:
            for own, class_folder in places if ending.lower() not in PHOTO_WORDS else ():
                namesakes = photos.get((own, loose_stem(stem)), ())
                for photo in sorted(namesakes, key=lambda photo: not photo.stem.startswith(stem)):
                    mask = Mask(path, photo, _class_in(ending) or class_folder or None)
                    if place_of(photo.parent)[1] < depth:
                        return path.parent, mask
                    is_beside = photo.parent == path.parent and path.suffix.lower() == ".png"
                    if is_beside and mask.name and path.stem in label_stems:
                        return None
                    if is_beside and (ending or photo.suffix.lower() != ".png"):
                        return _kind(ending), mask
        return None

    by_kind = defaultdict(list)
    for kind, mask in filter(None, map(as_mask, suspects)):
        by_kind[kind].append(mask)
    kinds = {kind for kind, own in by_kind.items() if _are_masks(own)}
    masks = {mask.path: mask for kind in kinds for mask in by_kind[kind]}
    for path in suspects if kinds else ():
        endings = [] if path.stem in label_stems else [e for _, e in _stems_and_endings(path.stem)]
        is_named_so = not kinds.isdisjoint(map(_kind, endings))
        if path not in masks and (path.parent in kinds or is_named_so):
            masks[path] = Mask(path, None, None)
    return [masks[path] for path in suspects if path in masks]


def _place(folder: Path) -> tuple[tuple[str, ...], int]:
    """Return a folder's path without words such as `images` or `masks`, and how many names say `masks`."""
    place, depth = [], 0
    for name in folder.parts:
        words = words_of(name)
        kept = [word for word in words if word not in _EMPTY_WORDS]
        place.append(name if kept == words else "_".join(kept))
        depth += not MASK_WORDS.isdisjoint(words)
    return tuple(filter(None, place)), depth


def _stems_and_endings(stem: str) -> Iterator[tuple[str, str]]:
    """Yield each way to cut off an ending that starts with a letter, the shortest ending first."""
    for separator in reversed(list(_SEPARATORS.finditer(stem))):
        if stem[separator.end() : separator.end() + 1].isalpha():
            yield stem[: separator.start()], stem[separator.end() :]


def _kind(ending: str) -> str:
    return ending.rstrip("0123456789-_. ").lower()


def _class_in(ending: str) -> str:
    """Return the class in an ending: `Crack` in `Crack_mask_2`. The digits of `D00` stay."""
    words = _SEPARATORS.split(ending)
    return "_".join(w for w in words if w.lower().rstrip("0123456789") not in {"", *_EMPTY_WORDS})


def _are_masks(masks: Sequence[Mask]) -> bool:
    verdicts = []
    for mask in masks[:: max(1, len(masks) // _MASKS_TO_PROBE)][:_MASKS_TO_PROBE]:
        with suppress(UserError):  # reading it reports the damage
            verdicts.append(looks_like_mask(mask.path))
    return 2 * sum(verdicts) >= len(verdicts)
