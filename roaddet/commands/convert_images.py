"""`convert` to plain pictures: the crops of a detection data set, or the frames of videos."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from roaddet.commands.output import print_next_step
from roaddet.config.commands import ConvertSettings
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple
from roaddet.core.output_folder import OutputFolder
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.images.media import find_media
from roaddet.data.images.patches import as_patches, read_patch
from roaddet.data.layout.listing import without_kind_folders
from roaddet.data.loading import load_dataset, require_boxes
from roaddet.data.splits.named import main_split
from roaddet.formats.images import write_jpeg

Pictures = Iterator[tuple[PurePosixPath, np.ndarray]]


def write_pictures(settings: ConvertSettings, out: OutputFolder) -> int:
    """Write the crops or the frames, and return their number."""
    pictures, count = _crops(settings, out) if settings.format == "crops" else _frames(settings), 0
    with out.writing() as staging, ProgressBar("Writing pictures", None) as bar:
        for _ in map_ahead(lambda each: write_jpeg(staging / each[0], each[1]), pictures, ahead=4):
            count += 1
            bar.advance()
        has_classes = not any(entry.is_file() for entry in staging.iterdir())
    written = [counted(count, "picture")]
    if has_classes:
        print_next_step(out.path, written, "train", model="classifier", **{"data.train": out.path})
    else:
        print_next_step(out.path, written, "predict", weights="FILE", source=out.path)
    return count


def _crops(settings: ConvertSettings, out: OutputFolder) -> Pictures:
    dataset = load_dataset(settings.source, settings.classes, "source", True, rename=settings.rename)
    out.protect(record.path for record in dataset.records if record.path)
    if unfit := [name for name in dataset.classes if name.startswith(".") or {"/", "\\", ":"} & set(name)]:
        raise UserError(f"The class {unfit[0]} cannot name a folder. Give it another name with rename=.")
    parts = {record.path: main_split(own) or "train" for record, own in dataset.record_splits().items()}
    is_split = len(set(parts.values())) > 1
    patches = as_patches(require_boxes(dataset, "source"))
    log(f"Cutting {patches.summary()}")
    for patch, pixels in zip(patches.records, map_ahead(read_patch, patches.records), strict=True):
        name = without_kind_folders(patch.name).as_posix().replace("%", "%25").replace("/", "%2F")
        yield PurePosixPath(parts[patch.path] * is_split, patch.names[0], f"{name}.jpg"), pixels


def _frames(settings: ConvertSettings) -> Pictures:
    """Subfolders stay, so that a folder of clips for each class gives one of frames."""
    from roaddet.data.images.frames import distinct_frames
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
            log(f"Left out. {error}")
            continue
        with video:
            for frame in distinct_frames(at_rate(video.frames(), settings.fps)):
                yield PurePosixPath(f"{name}-{frame.index:06}.jpg"), frame.pixels()
        if video.problem:
            log(video.problem)
