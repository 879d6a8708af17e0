"""Still images from a video, to label or to train on."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.data.images.duplicates import fingerprint, likeness
from roaddet.data.images.media import find_media
from roaddet.formats.video import Frame, Video, at_rate

# Stricter than for leaks: along a road, views a second apart are alike and still worth having.
_SAME_VIEW = 0.9
_FRAMES_REMEMBERED = 256
_THUMBNAIL_SIDE = 96


def distinct_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield the frames, without those that repeat one of the latest kept, as at a standstill."""
    kept: deque[np.ndarray] = deque(maxlen=_FRAMES_REMEMBERED)
    for frame in frames:
        new = fingerprint(frame.pixels(min(1, _THUMBNAIL_SIDE / min(frame.size))))
        is_blank_again = bool(kept) and not new.any() and not kept[-1].any()
        if not kept or (likeness(new[None], np.stack(kept)).max() < _SAME_VIEW and not is_blank_again):
            kept.append(new)
            yield frame


def frames_of(sources: tuple[Path, ...], fps: float) -> Iterator[tuple[PurePosixPath, np.ndarray]]:
    """Yield the file names and pixels of distinct frames. Subfolders stay, as they may be classes."""
    media = find_media(sources, prefer_videos=True)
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
            for frame in distinct_frames(at_rate(video.frames(), fps)):
                yield PurePosixPath(f"{name}-{frame.index:06}.jpg"), frame.pixels()
        if video.problem:
            log(video.problem)
