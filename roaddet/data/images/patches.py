"""Examples for a classifier, cut from a detection data set: each box, and undamaged road beside them."""

import zlib

import numpy as np

from roaddet.core.boxes import pairwise_iou, sides
from roaddet.core.labelled import Patch, Record
from roaddet.data.dataset import Dataset
from roaddet.formats.images import read_image

UNDAMAGED = "undamaged"
# In the names of crops, so that those of one image stay on one side of a split even as files.
CROP_MARK = "__crop"

_MARGIN = 1.2
_LEAST_SIDE = 1 / 8  # of the image's shorter one
_TRIES_FOR_BARE_ROAD = 20


def are_patches(dataset: Dataset) -> bool:
    return isinstance(dataset.records[0], Patch)


def as_patches(dataset: Dataset) -> Dataset:
    """Return a patch for each box, and some of undamaged road.

    An undamaged patch touches no label, and has the size of a random damaged one, so that sizes tell nothing.
    An image gives one at most, and there are about as many as of the commonest class.
    """
    if are_patches(dataset):
        return dataset
    classes = tuple(dict.fromkeys([*dataset.classes, UNDAMAGED]))
    windows = [_windows_around(record) for record in dataset.records]
    sizes = [(record.width, record.height) for record in dataset.records]
    shapes = np.concatenate([sides(own) / size for own, size in zip(windows, sizes, strict=True)])
    share = max(dataset.box_counts().values(), default=0) / len(dataset.records)
    patches = []
    for record, own, size in zip(dataset.records, windows, sizes, strict=True):
        rng = np.random.default_rng(zlib.crc32(record.name.rpartition("/")[2].encode(errors="replace")))
        bare = _bare_road(record, shapes, rng) if rng.random() < share else []
        labels = [*record.labels.tolist(), *[classes.index(UNDAMAGED)] * len(bare)]
        for number, (window, label) in enumerate(zip([*own, *bare], labels, strict=True)):
            name = f"{record.name}{CROP_MARK}{number}"
            patches.append(Patch(window[None], np.array([label]), classes, name, record.path, *size))
    return Dataset(dataset.source, patches, classes)


def read_patch(patch: Record, least_scale: float = 1.0) -> np.ndarray:
    assert patch.path is not None
    pixels = read_image(patch.path, least_scale)
    edges = patch.boxes[0] * np.tile(np.divide(pixels.shape[1::-1], (patch.width, patch.height)), 2)
    left, top, right, bottom = edges.round().astype(int)
    return np.ascontiguousarray(pixels[top : max(bottom, top + 1), left : max(right, left + 1)])


def _windows_around(record: Record) -> np.ndarray:
    size = np.array([record.width, record.height])
    lengths = (_MARGIN * sides(record.boxes)).clip(max(1, _LEAST_SIDE * size.min()), size)
    corners = ((record.boxes[:, :2] + record.boxes[:, 2:] - lengths) / 2).clip(0, size - lengths)
    return np.hstack([corners, corners + lengths]).round()


def _bare_road(record: Record, shapes: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    size = np.array([record.width, record.height])
    lengths = rng.choice(shapes) * size
    corners = rng.random((_TRIES_FOR_BARE_ROAD, 2)) * (size - lengths)
    windows = np.hstack([corners, corners + lengths]).round()
    labelled = np.vstack([record.boxes, *(box for _, box in record.left_out)])
    is_bare = ~pairwise_iou(windows, labelled).any(axis=1)
    # The lowest of a few is road, where any one might be sky.
    return sorted(windows[is_bare][:3], key=lambda window: -window[1])[:1]
