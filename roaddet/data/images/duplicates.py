"""Images that show nearly the same view: copies, re-encodings, mirror images, frames at a standstill."""

import re
from collections.abc import Iterator, Sequence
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
# Larger sets are searched through an inverted file (IVF): each image probes a few cells of similar images.
_MOST_FOR_EXACT_SEARCH = 20_000
_CELL_SIZE = 200
_PROBES = 32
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
    # Joined now and then, so that a standstill of thousands of frames never holds all its pairs at once.
    links, link_count = [np.zeros((2, 0), np.int64)], 0
    for rows, columns in _blocks_to_compare(fingerprints):
        is_new = groups[rows, None] != groups[columns]
        first, second = np.nonzero(is_new & (likeness(fingerprints[rows], fingerprints[columns]) >= NEAR))
        links.append(np.stack([groups[rows[first]], groups[columns[second]]]))
        if (link_count := link_count + len(first)) > len(records):
            groups, links, link_count = _joined(groups, links), links[:1], 0
    return np.unique(_joined(groups, links), return_inverse=True)[1]


def _joined(groups: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """Merge the groups that the (2, N) arrays of `links` connect."""
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(groups),) * 2)
    return connected_components(graph, directed=False)[1][groups]


def _blocks_to_compare(fingerprints: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield rows and columns, which cover all pairs of a small set and the likely pairs of a large one."""
    count = len(fingerprints)
    if count <= _MOST_FOR_EXACT_SEARCH:
        yield from _all_pairs(np.arange(count))
        return
    # Images drawn at random are nearly as good as the centres of k-means, which would depend on the CPU.
    centres = np.random.default_rng(0).choice(count, count // _CELL_SIZE, replace=False)
    cells = _nearest_cells(fingerprints, fingerprints[centres])
    visits = coo_array((np.ones(cells.size, bool), (cells.ravel(), np.arange(count).repeat(_PROBES)))).tocsr()
    # A long standstill fills more cells than an image probes. Their centres hold it together.
    yield from _all_pairs(centres)
    for cell, visitors in enumerate(np.split(visits.indices, visits.indptr[1:-1])):
        for members in _in_blocks(visitors[cells[visitors, 0] == cell]):
            yield members, np.append(visitors, centres[cell])


def _all_pairs(images: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rows in _in_blocks(np.arange(len(images))):
        yield images[rows], images[: rows[-1] + 1]


def _nearest_cells(fingerprints: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (N, probes) cells nearest to each fingerprint or its mirror image, the nearest first."""
    nearest = []
    for block in _in_blocks(fingerprints):
        distances = -likeness(block, centres)
        cells = distances.argpartition(_PROBES)[:, :_PROBES]
        nearest.append(np.take_along_axis(cells, np.take_along_axis(distances, cells, 1).argsort(), 1))
    return np.concatenate(nearest)


def _in_blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
