"""The names of the images and videos that `predict draw=true` writes."""

import hashlib
import os
from collections.abc import Iterator, Sequence

from roaddet.data.images.media import Media

DRAWINGS = "drawings"

_LONGEST_NAME_BYTES = 240


def drawing_names(media: Media) -> dict[str, str]:
    """Return the path below `out` of the drawing for each of `media`."""
    names = [*_drawing_names(media.images, ".jpg", ".jpeg"), *_drawing_names(media.videos, ".mp4")]
    return {name: f"{DRAWINGS}/{drawing}" for name, drawing in names}


def _drawing_names(names: Sequence[str], suffix: str, *also: str) -> Iterator[tuple[str, str]]:
    """Give each source's name this suffix, and keep the names distinct even where case does not count."""
    taken = set()
    for name in sorted(names, key=lambda name: not name.endswith(suffix)):
        drawing = name if name.lower().endswith((suffix, *also)) else name + suffix
        while drawing.casefold() in taken:
            drawing += suffix
        folder, slash, file = drawing.rpartition("/")
        if len(os.fsencode(file)) > _LONGEST_NAME_BYTES:
            digest = hashlib.sha256(os.fsencode(name)).hexdigest()
            drawing = f"{folder}{slash}{file[:50]}-{digest[:16]}{suffix}"
        taken.add(drawing.casefold())
        yield name, drawing
