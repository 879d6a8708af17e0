"""The images and videos that a `source` names: files, folder trees, glob patterns and lists."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path, PurePath

from roaddet.core.console import log, shell_quoted
from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, common_folder, read_text
from roaddet.data.layout.masks import find_masks
from roaddet.data.layout.walking import Walk, list_files
from roaddet.formats import image_list
from roaddet.formats.images import is_image, is_video

_LIST_SUFFIXES = frozenset({".txt", ".lst", ".list"})
_MAX_LIST_BYTES = 2**28


@dataclass(frozen=True)
class Media:
    """Files by their distinct names below `root`. Those from a list may be missing."""

    root: Path
    images: list[str]
    videos: list[str]


def find_media(sources: Sequence[Path], prefer_videos: bool = False) -> Media:
    """List the images and videos of `sources`. A folder that has both gives the kind that is preferred."""
    found = [_media_in(source, prefer_videos) for source in sources]
    if len(found) == 1:
        return found[0]
    paths = [media.root / name for media in found for name in (*media.images, *media.videos)]
    return _below_common_folder(paths, [media.root for media in found])


def _media_in(source: Path, prefer_videos: bool) -> Media:
    if source.is_dir():
        media = _sorted_out(source, list_files(source), source)
        if media.images and media.videos and prefer_videos:
            log(f"Images beside videos are left out: {len(media.images):,}")
            return Media(source, [], media.videos)
        if media.images and media.videos:
            pattern = Path(glob.escape(str(source)), f"**/*{PurePath(media.videos[0]).suffix}")
            argument = shell_quoted(f"source={pattern}")
            log(f"Videos beside images are left out: {len(media.videos):,}. For those: {argument}")
            return Media(source, media.images, [])
        return media
    if source.exists():
        if source.suffix.lower() in _LIST_SUFFIXES:
            return _listed_in(source)
        if not is_image(source) and not is_video(source):
            raise UserError(
                f"source={source} is not an image (JPEG, PNG, BMP, TIFF, WebP, HEIC), a video or a .txt list."
            )
        return _sorted_out(source.parent, [source], source)
    if glob.escape(str(source)) == str(source):  # it is no pattern either
        raise UserError(f"source={source} does not exist.")
    # Brackets in the name of an existing folder are not a pattern's.
    root = next(folder for folder in source.parents if folder.is_dir())
    matches = glob.iglob(str(source.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    paths = (root / name for name in sorted(set(matches)))
    files = (file for path in paths for file in (list_files(path) if path.is_dir() else [path]))
    return _sorted_out(root, filterfalse(Walk(root).is_output, files), source)


def _sorted_out(root: Path, files: Iterable[Path], source: Path) -> Media:
    images: dict[str, None] = {}
    videos: dict[str, None] = {}
    skipped: Counter[str] = Counter()
    other_stems = set()
    for path in files:
        name = path.relative_to(root)
        if not is_image(path) and not is_video(path):
            skipped[path.suffix.lower() or "no extension"] += 1
            other_stems.add(path.stem)
        else:
            (images if is_image(path) else videos)[name.as_posix()] = None
    if source.is_dir() and (masks := find_masks([root / name for name in images], other_stems)):
        log(f"Masks beside the photographs are left out: {len(masks):,} ({masks[0].path.name})")
        for mask in masks:
            del images[mask.path.relative_to(root).as_posix()]
    if not images and not videos:
        raise UserError(f"source={source} gives no video, and no JPEG, PNG, BMP, TIFF, WebP or HEIC image.")
    if skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(5))
        log(f"Files that are not read as images: {kinds}")
    if any(".." in name.split("/") for name in (*images, *videos)):
        return _below_common_folder([root / name for name in (*images, *videos)], [root])
    return Media(root, list(images), list(videos))


def _listed_in(file: Path) -> Media:
    paths = list(_paths_in(file))
    if not any(map(os.path.isfile, paths)):
        example = f", such as {paths[0]!s:.200}" if paths else ""
        raise UserError(f"source={file} should list one image or video on each line. None is found{example}.")
    return _below_common_folder(paths, [file.parent])


def _paths_in(file: Path) -> Iterator[Path]:
    """Yield the files that a list names.

    A relative path starts at the list's folder or, if only there it exists, at the working directory.
    """
    for name, _ in image_list.parse(read_text(file, _MAX_LIST_BYTES)):
        if "\0" in name:
            raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.")
        spellings = dict.fromkeys([name, os.path.expanduser(name.replace("\\", "/"))])  # noqa: PTH111
        choices = [folder / spelling for folder in (file.parent, Path()) for spelling in spellings]
        path = next(filter(os.path.exists, choices), None)
        if name and path and path.is_dir():
            yield from (each for each in list_files(path) if is_image(each) or is_video(each))
        elif name and (path or not name.startswith("#")):
            yield path or choices[len(spellings) - 1]


def _below_common_folder(paths: Sequence[Path], homes: Sequence[Path]) -> Media:
    """Name the paths from the folder that holds all `homes` or, failing that, the one that holds them all."""
    paths = list(dict.fromkeys(map(absolute_path, paths)))
    if len(drives := {path.drive.upper() for path in paths}) > 1:
        raise UserError(
            f"source has files on the drives {' and '.join(sorted(drives))}, so no one folder can name them. "
            "Give one drive's at a time."
        )
    # A list may lie on another of Windows' drives than its files.
    homes = [home for home in map(absolute_path, homes) if home.drive.upper() in drives]
    root = common_folder(homes or list({path.parent for path in paths}))
    present = list(filter(os.path.exists, paths))
    if not all(path.is_relative_to(root) for path in present):
        root = common_folder(list({path.parent for path in present}))
    names = [PurePath(os.path.relpath(path, root)) for path in paths]
    return Media(
        root,
        [name.as_posix() for name in names if not is_video(name)],
        [name.as_posix() for name in names if is_video(name)],
    )
