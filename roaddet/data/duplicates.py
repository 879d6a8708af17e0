"""Pictures that show nearly the same view: copies, re-encodings, mirror images, frames at a standstill."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roaddet.core.labelled import Record
from roaddet.formats.images import read_image

# The correlation of two fingerprints from which their pictures count as near-duplicates.
NEAR = 0.8
_SIDE = 24
_ROWS_AT_ONCE = 1024
# Roboflow names each augmented copy of `a.jpg` like `a_jpg.rf.<32 hex digits>.jpg`.
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """A tiny grey picture of unit length, without the broad shading that all road pictures share."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tiny = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = tiny - cv2.GaussianBlur(tiny, (0, 0), 1.5, borderType=cv2.BORDER_REPLICATE)
    # A level horizon, a bonnet or a black border is the same in every frame of a drive.
    detail -= detail.mean(axis=1, keepdims=True)
    detail -= detail.mean(axis=0, keepdims=True)
    # Without the root, one bright lane marking would outweigh all the rest.
    detail = np.sign(detail) * np.sqrt(abs(detail).round(2))
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def read_fingerprint(record: Record) -> np.ndarray:
    assert record.path is not None
    return fingerprint(read_image(record.path, least_scale=4 * _SIDE / min(record.width, record.height)))


def near_duplicates(fingerprints: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """For each picture that has near-duplicates, a few of the nearest: its index, theirs, the correlation."""
    flat, mirrored = (prints.reshape(len(prints), -1) for prints in (fingerprints, fingerprints[..., ::-1]))
    for start in range(0, len(flat), _ROWS_AT_ONCE):
        rows, stop = slice(start, start + _ROWS_AT_ONCE), start + _ROWS_AT_ONCE
        likeness = np.maximum(flat[rows] @ flat[:stop].T, mirrored[rows] @ flat[:stop].T)
        likeness[:, start:] = np.tril(likeness[:, start:], -1)
        for row in np.flatnonzero(likeness.max(axis=1) >= NEAR).tolist():
            near = np.flatnonzero(likeness[row] >= NEAR)
            # Evenly spread ones keep a standstill of thousands of frames from giving millions of pairs.
            for column in near[:: 1 + len(near) // 16].tolist():
                yield start + row, column, float(likeness[row, column])


def duplicate_groups(records: Sequence[Record], fingerprints: np.ndarray) -> np.ndarray:
    """A number for each record, which it shares with its near-duplicates and with theirs."""
    pairs = [(first, second) for first, second, _ in near_duplicates(fingerprints)]
    first_copy: dict[str, int] = {}
    for index, record in enumerate(records):
        if copy := _ROBOFLOW_COPY.fullmatch(PurePosixPath(record.name).stem):
            pairs.append((index, first_copy.setdefault(copy[1], index)))
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs), bool), (rows, columns)), shape=(len(records), len(records)))
    return connected_components(graph, directed=False)[1]
