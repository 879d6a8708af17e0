"""Still pictures from a video, to label or to train on."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from roaddet.data.images.duplicates import fingerprint, likeness
from roaddet.formats.video import Frame

# Stricter than for leaks: along a road, views a second apart are alike and still worth having.
_SAME_VIEW = 0.9
_FRAMES_REMEMBERED = 256
_THUMBNAIL_SIDE = 96


def distinct_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Without those that repeat one of the latest kept, as at a standstill."""
    kept: deque[np.ndarray] = deque(maxlen=_FRAMES_REMEMBERED)
    for frame in frames:
        new = fingerprint(frame.pixels(min(1, _THUMBNAIL_SIDE / min(frame.size))))
        is_blank_again = bool(kept) and not new.any() and not kept[-1].any()
        if not kept or (likeness(new[None], np.stack(kept)).max() < _SAME_VIEW and not is_blank_again):
            kept.append(new)
            yield frame
