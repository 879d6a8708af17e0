"""Images that show nearly the same view: copies, re-encodings, mirror images, frames at a standstill."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roaddet.core.labelled import Record
from roaddet.data.images.patches import CROP_MARK
from roaddet.formats.images import read_image

# The correlation of two fingerprints from which their images count as near-duplicates.
NEAR = 0.7
_SIDE = 24
_ROWS_AT_ONCE = 512
# Roboflow names each augmented copy of `a.jpg` like `a_jpg.rf.<32 hex digits>.jpg`. Our crops count alike.
_OFFSPRING = re.compile(rf"(.+?)(\.rf\.[0-9a-f]{{32}}|{CROP_MARK}\d+$)")


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """Return a tiny grey image of unit length, without the broad shading that all road images share."""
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


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return (N, M) correlations of fingerprints, each as it is or mirrored."""
    plain, mirrored, others = (
        prints.reshape(len(prints), -1) for prints in (first, first[..., ::-1], second)
    )
    return np.maximum(plain @ others.T, mirrored @ others.T)


def duplicate_groups(records: Sequence[Record], fingerprints: np.ndarray) -> np.ndarray:
    """Return a number for each record, which it shares with its near-duplicates and with theirs."""
    groups = np.arange(len(records))
    first_copy: dict[str, int] = {}
    for index, record in enumerate(records):
        if copy := _OFFSPRING.match(PurePosixPath(record.name).stem):
            groups[index] = first_copy.setdefault(copy[1], index)
    # Joined block by block, so that a standstill of thousands of frames never holds all its pairs at once.
    for start in range(0, len(records), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        rows, columns = np.nonzero(likeness(fingerprints[start:stop], fingerprints[:stop]) >= NEAR)
        links = np.ones(len(rows), bool), (groups[start + rows], groups[columns])
        groups = connected_components(coo_array(links, shape=(len(records),) * 2), directed=False)[1][groups]
    return np.unique(groups, return_inverse=True)[1]
