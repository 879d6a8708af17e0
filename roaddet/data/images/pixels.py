"""The images behind records: read once before training, measured, and kept while memory allows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.framing import Framing
from roaddet.core.labelled import Patch, Record
from roaddet.core.parallel import map_ahead
from roaddet.core.resizing import rescale
from roaddet.data.images.patches import read_patch
from roaddet.formats.images import read_image

# A data set of one flat colour must not be divided by zero.
_SMALLEST_STD = 0.01
_SHAPE_BYTES = 8
# A JPEG that is decoded at a fraction of its size ends up a little off the size that was asked.
_ROUNDING_PIXELS = 2


class PixelStore:
    """Images no larger than training can use: `zoom` times the size at which the model sees them."""

    def __init__(
        self,
        records: Sequence[Record],
        framing: Framing,
        zoom: float = 1.0,
        restorations: Mapping[str, Callable[[np.ndarray], np.ndarray]] | None = None,
    ) -> None:
        self._restorations = restorations or {}
        self.records = records
        self._framing = framing
        self._zoom = zoom
        self._cache: Any = None  # each slot's height and width as int32, then the slots
        self._slots = np.zeros(1, np.int64)  # where each begins, and the last ends

    def __getitem__(self, index: int) -> np.ndarray:
        """Return the image of `records[index]`. Do not write to it."""
        if index < len(self._slots) - 1:
            shape, slot = self._slot(index)
            if shape.all():
                return slot[: shape.prod() * 3].reshape(*shape, 3)
        return self._decode(index)

    def open_cache(self, limit: float, allocate: Callable[[int], Any] = bytearray) -> int:
        """Set aside up to `limit` bytes for the first images, and return how many they will hold.

        `allocate` gives so many zero bytes, as anything that NumPy can view. Processes that share them see
        each other's images.
        """
        ends = np.cumsum([self._most_bytes(record) for record in self.records])
        count = int(ends.searchsorted(limit, "right"))
        if count:
            self._slots = _SHAPE_BYTES * count + np.r_[0, ends[:count]]
            self._cache = allocate(int(self._slots[-1]))
        return count

    def read(self, indices: Sequence[int], on_image: Callable[[], None] = lambda: None) -> list[np.ndarray]:
        """Decode images into the cache. Returns each one's RGB mean and mean square, (2, 3)."""
        moments = []
        for each in map_ahead(self._read_one, indices):
            moments.append(each)
            on_image()
        return moments

    def _read_one(self, index: int) -> np.ndarray:
        pixels = self._decode(index)
        if index < len(self._slots) - 1:
            shape, slot = self._slot(index)
            if pixels.size <= slot.size:
                slot[: pixels.size], shape[:] = pixels.ravel(), pixels.shape[:2]
        mean, std = (values.ravel() / 255 for values in cv2.meanStdDev(pixels))
        return np.stack([mean, std**2 + mean**2])

    def _slot(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of an image's shape, which is zero until it is read, and of its bytes."""
        cache = np.asarray(self._cache)
        shape = cache[_SHAPE_BYTES * index : _SHAPE_BYTES * (index + 1)].view(np.int32)
        return shape, cache[self._slots[index] : self._slots[index + 1]]

    def _size_and_scale(self, record: Record) -> tuple[np.ndarray, float]:
        if isinstance(record, Patch):
            size = sides(record.boxes)[0]
            return size, min(1.0, self._zoom * max(self._framing.image_size) / size.min())
        scale = self._zoom * self._framing.largest_scale(record.width, record.height)
        return np.array([record.width, record.height]), min(1.0, scale)

    def _most_bytes(self, record: Record) -> int:
        size, scale = self._size_and_scale(record)
        return 3 * int(np.ceil(size * scale + _ROUNDING_PIXELS).prod())

    def _decode(self, index: int) -> np.ndarray:
        record = self.records[index]
        assert record.path is not None
        (width, _), scale = self._size_and_scale(record)
        if isinstance(record, Patch):
            pixels = read_patch(record, scale)
            return rescale(pixels, min(1.0, scale * width / pixels.shape[1]))[0]
        pixels = read_image(record.path, least_scale=scale)
        pixels = rescale(pixels, scale * width / pixels.shape[1], quickly=True)[0]
        return self._restorations[record.name](pixels) if record.name in self._restorations else pixels


def mean_and_std(moments: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (2, 3) channel means and deviations of all images, from the moments of `PixelStore.read`."""
    mean, mean_square = np.mean(moments, axis=0)
    return np.stack([mean, np.sqrt((mean_square - mean**2).clip(min=_SMALLEST_STD**2))]).round(4)
