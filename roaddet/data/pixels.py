"""The pictures behind records: read once before training, measured, and kept while memory allows."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.labelled import Patch, Record
from roaddet.core.parallel import map_ahead
from roaddet.core.resizing import fit_scale, rescale
from roaddet.data.patches import read_patch
from roaddet.formats.images import read_image

# A data set of one flat colour must not be divided by zero.
_SMALLEST_STD = 0.01


class PixelStore:
    """Pictures no larger than training can use: `zoom` times the size that fits the model's input."""

    def __init__(
        self,
        records: Sequence[Record],
        image_size: tuple[int, int],
        zoom: float = 1.0,
        restorations: Mapping[str, Callable[[np.ndarray], np.ndarray]] | None = None,
    ) -> None:
        self._restorations = restorations or {}
        self.records = records
        self._image_size = image_size
        self._zoom = zoom
        self._cache: dict[int, np.ndarray] = {}

    def __getitem__(self, index: int) -> np.ndarray:
        """The picture of `records[index]`. Do not write to it."""
        if index in self._cache:
            return self._cache[index]
        record = self.records[index]
        assert record.path is not None
        if isinstance(record, Patch):
            size = sides(record.boxes)[0]
            scale = min(1.0, self._zoom * max(self._image_size) / size.min())
            pixels = read_patch(record, scale)
            return rescale(pixels, min(1.0, scale * size[0] / pixels.shape[1]))[0]
        scale = min(1.0, self._zoom * fit_scale(record.width, record.height, self._image_size))
        pixels = read_image(record.path, least_scale=scale)
        pixels = rescale(pixels, scale * record.width / pixels.shape[1], quickly=True)[0]
        return self._restorations[record.name](pixels) if record.name in self._restorations else pixels

    def read(
        self, indices: Sequence[int], cache_bytes: float = 0, on_image: Callable[[], None] = lambda: None
    ) -> list[np.ndarray]:
        """Read pictures and keep those that fit. Returns each one's RGB mean and mean square, (2, 3)."""
        moments = []
        for index, pixels in zip(indices, map_ahead(self.__getitem__, indices), strict=True):
            mean, std = (values.ravel() / 255 for values in cv2.meanStdDev(pixels))
            moments.append(np.stack([mean, std**2 + mean**2]))
            if pixels.nbytes <= cache_bytes:
                self._cache[index] = pixels
                cache_bytes -= pixels.nbytes
            on_image()
        return moments


def mean_and_std(moments: Sequence[np.ndarray]) -> np.ndarray:
    """(2, 3), over all the pictures that `PixelStore.read` gave these moments for."""
    mean, mean_square = np.mean(moments, axis=0)
    return np.stack([mean, np.sqrt((mean_square - mean**2).clip(min=_SMALLEST_STD**2))]).round(4)
