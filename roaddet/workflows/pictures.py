"""`convert` to plain pictures: the crops of a detection data set, or the frames of videos."""

import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from roaddet.core.console import counted, say
from roaddet.core.errors import UserError
from roaddet.core.files import writing_to
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.layout import without_kind_folders
from roaddet.data.media import find_media
from roaddet.data.named_splits import main_split
from roaddet.data.patches import as_patches, read_patch
from roaddet.formats.images import write_jpeg
from roaddet.workflows.keys import as_tuple
from roaddet.workflows.output import output_folder, sign_off
from roaddet.workflows.reading import read_and_tell, require_boxes
from roaddet.workflows.settings import ConvertSettings

Pictures = Iterator[tuple[PurePosixPath, np.ndarray]]


def write_pictures(settings: ConvertSettings) -> tuple[Path, int]:
    """Into an empty folder only, even with `overwrite`: people sort such pictures by hand."""
    out = settings.out
    if out and out.is_dir() and any(out.iterdir()):
        raise UserError(
            f"out={out} is not empty, and {settings.format} never replace files. Pass another out=."
        )
    if out and any(out.resolve().is_relative_to(source.resolve()) for source in as_tuple(settings.source)):
        raise UserError(f"out={out} lies within the source. Pass another out=.")
    pictures, count = _crops(settings) if settings.format == "crops" else _frames(settings), 0
    with (
        output_folder("convert", out) as folder,
        ProgressBar("Writing pictures", None) as bar,
        writing_to(folder),
        tempfile.TemporaryDirectory(prefix=".converting-", dir=folder) as scratch,
    ):
        for _ in map_ahead(lambda each: write_jpeg(scratch / Path(each[0]), each[1]), pictures, ahead=4):
            count += 1
            bar.advance()
        for entry in sorted(Path(scratch).iterdir()):
            entry.rename(folder / entry.name)
    if any(entry.is_file() for entry in folder.iterdir()):
        sign_off(folder, [counted(count, "picture")], "predict", weights="FILE", source=folder)
    else:
        sign_off(folder, [counted(count, "picture")], "train", model="classifier", **{"data.train": folder})
    return folder, count


def _crops(settings: ConvertSettings) -> Pictures:
    dataset = read_and_tell(settings.source, settings.classes, "source", True, rename=settings.rename)
    if unfit := [name for name in dataset.classes if name.startswith(".") or {"/", "\\", ":"} & set(name)]:
        raise UserError(f"The class {unfit[0]} cannot name a folder. Give it another name with rename=.")
    parts = {record.path: main_split(own) or "train" for record, own in dataset.record_splits().items()}
    is_split = len(set(parts.values())) > 1
    patches = as_patches(require_boxes(dataset, "source"))
    say(f"Cutting {patches.summary()}")
    for patch, pixels in zip(patches.records, map_ahead(read_patch, patches.records), strict=True):
        name = without_kind_folders(patch.name).as_posix().replace("%", "%25").replace("/", "%2F")
        yield PurePosixPath(parts[patch.path] * is_split, patch.names[0], f"{name}.jpg"), pixels


def _frames(settings: ConvertSettings) -> Pictures:
    """Subfolders stay, so that a folder of clips for each class gives one of frames."""
    from roaddet.data.frames import distinct_frames
    from roaddet.formats.video import Video, at_rate

    media = find_media(as_tuple(settings.source), prefer_videos=True)
    if not media.videos:
        raise UserError("format=frames needs videos, and source= has none.")
    for name in media.videos:
        try:
            video = Video(media.root / name)
        except UserError as error:
            if len(media.videos) == 1:
                raise
            say(f"Left out. {error}")
            continue
        with video:
            for frame in distinct_frames(at_rate(video.frames(), settings.fps)):
                yield PurePosixPath(f"{name}-{frame.index:06}.jpg"), frame.pixels()
        if video.problem:
            say(video.problem)
