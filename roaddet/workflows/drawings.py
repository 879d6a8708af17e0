"""The folder of pictures and videos that `predict draw=true` writes."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import walk_files
from roaddet.data.media import DRAWINGS_MARK, Media

DRAWINGS = "drawings"

_OUR_SUFFIXES = {".jpg", ".jpeg", ".mp4", ".db"}  # the last is Windows' Thumbs.db
_LONGEST_NAME_BYTES = 240


def prepare_drawings(folder: Path, media: Media) -> dict[str, Path]:
    """An empty folder, and the file in it for each of `media`."""
    remove_drawings(folder, media, must=True)
    (folder / DRAWINGS).mkdir()
    (folder / DRAWINGS / DRAWINGS_MARK).touch()
    names = [*_drawing_names(media.images, ".jpg", ".jpeg"), *_drawing_names(media.videos, ".mp4")]
    return {name: folder / DRAWINGS / drawing for name, drawing in names}


def remove_drawings(folder: Path, media: Media, must: bool) -> None:
    """Those of an earlier result, which would pass for this one's."""
    drawings = folder / DRAWINGS
    is_ours = (drawings / DRAWINGS_MARK).exists()
    if drawings.exists() and (is_ours or must):
        homes = {(media.root / name).parent for name in (*media.images, *media.videos)}
        kinds = {path.suffix.lower() for path in walk_files(drawings)} if is_ours else set()
        has_others = not is_ours or not kinds <= _OUR_SUFFIXES
        if has_others or any(home.resolve().is_relative_to(drawings.resolve()) for home in homes):
            raise UserError(f"{drawings} holds files that this command must not replace. Pass another out=.")
        shutil.rmtree(drawings)


def _drawing_names(names: Sequence[str], suffix: str, *also: str) -> Iterator[tuple[str, str]]:
    """The source's name with this suffix, kept apart from all others, also where case does not count."""
    taken = set()
    for name in sorted(names, key=lambda name: not name.endswith(suffix)):
        drawing = name if name.lower().endswith((suffix, *also)) else name + suffix
        while drawing.casefold() in taken:
            drawing += suffix
        folder, slash, file = drawing.rpartition("/")
        if len(os.fsencode(file)) > _LONGEST_NAME_BYTES:
            drawing = (
                f"{folder}{slash}{file[:50]}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}{suffix}"
            )
        taken.add(drawing.casefold())
        yield name, drawing
