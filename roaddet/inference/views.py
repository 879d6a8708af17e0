"""The inputs that a detector gets of an image: its road whole, mirrored and shrunk (TTA), and in tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.framing import ALL_ROWS, Framing, Rows
from roaddet.core.metadata import ModelMetadata
from roaddet.core.resizing import letterbox
from roaddet.core.schema import Tile, Tta
from roaddet.inference.images import DecodedImage

MAX_TILES = 1024

# Zoom and mirroring. A model's input has one size, so an image can only shrink within it.
_VARIANTS: dict[Tta, tuple[tuple[float, bool], ...]] = {
    False: ((1.0, False),),
    "flip": ((1.0, False), (1.0, True)),
    True: ((1.0, False), (1.0, True), (0.85, False), (0.85, True)),
}
_TYPICAL_TILES = 12
_LEAST_OVERLAP = 0.2
_OWN_TILE_SCALES = 0.5, 1.0
_LEAST_GAIN_OF_OWN_TILES = 1.5


@dataclass(frozen=True)
class TileGrid:
    """An image at one scale, and the model's windows on it."""

    pixels: np.ndarray
    factors: np.ndarray  # (4,) from the image's boxes to those of `pixels`
    corners: list[tuple[int, int]]  # left and top of each window

    def inputs(self, metadata: ModelMetadata) -> Iterator[np.ndarray]:
        for left, top in self.corners:
            yield letterbox(self.pixels, metadata.image_size, metadata.padding_colour, -left, -top)


@dataclass(frozen=True)
class View:
    """One TTA variant of an image for one model. A mirrored view gives mirrored boxes."""

    whole: TileGrid  # one window, which holds all rows of the road
    tiled: TileGrid | None
    is_mirrored: bool


@dataclass(frozen=True)
class ViewOptions:
    tta: Tta = False
    tile: Tile = False  # a tile's longer side in the image's pixels; True for the model's own choice

    @property
    def passes_per_image(self) -> int:
        """An estimate of how many inputs the model gets for one image."""
        return len(_VARIANTS[self.tta]) * (_TYPICAL_TILES if self.tile else 1)

    def largest_scale(self, width: int, height: int, metadata: ModelMetadata) -> float:
        tile_scale = self._tile_scale(width, height, metadata) or 0
        return max(tile_scale, Framing.of(metadata).largest_scale(width, height))

    def views(self, image: DecodedImage, metadata: ModelMetadata) -> list[View]:
        framing, size = Framing.of(metadata), (image.width, image.height)
        rows = framing.road_rows(image.pixels)
        whole_scale = framing.scale(*size, rows)
        tile_scale = self._tile_scale(*size, metadata) or framing.strip_scale(*size, rows)
        scaled: dict[float, tuple[np.ndarray, np.ndarray]] = {}

        def grid(scale: float, is_mirrored: bool, is_tiled: bool) -> TileGrid:
            if scale not in scaled:
                scaled[scale] = image.at(scale)
            pixels, factors = scaled[scale]
            height, width = pixels.shape[:2]
            if is_tiled:
                corners = _corners(height, width, metadata.image_size, rows)
            else:
                corners = [(0, _centred(rows, height, metadata.image_size[0]))]
            return TileGrid(cv2.flip(pixels, 1) if is_mirrored else pixels, factors, corners)

        return [
            View(
                grid(zoom * whole_scale, is_mirrored, False),
                grid(zoom * tile_scale, is_mirrored, True) if tile_scale else None,
                is_mirrored,
            )
            for zoom, is_mirrored in _VARIANTS[self.tta]
        ]

    def _tile_scale(self, width: int, height: int, metadata: ModelMetadata) -> float | None:
        """Return the scale to tile at, or None where tiles would show no more than is seen without them."""
        if self.tile is False:
            return None
        if self.tile is True:
            # Damage is best known at the size that it had in training.
            scale = float(np.clip(metadata.training_scale or 0, *_OWN_TILE_SCALES))
            least_gain = _LEAST_GAIN_OF_OWN_TILES
        else:
            scale, least_gain = max(metadata.image_size) / self.tile, 1.0
        if scale <= least_gain * Framing.of(metadata).largest_scale(width, height):
            return None
        count = len(_corners(round(height * scale), round(width * scale), metadata.image_size))
        if count > MAX_TILES:
            raise UserError(
                f"{width} x {height} pixels make {count:,} tiles, and the most is {MAX_TILES:,}. Raise tile=."
            )
        return scale


def _corners(
    height: int, width: int, window: tuple[int, int], rows: Rows = ALL_ROWS
) -> list[tuple[int, int]]:
    """Return the left and top of evenly spaced tiles that cover `rows`, row by row."""

    def starts(span: Rows, length: int, side: int) -> list[int]:
        first, last = round(span[0] * length), round(span[1] * length) - side
        if last <= first:
            return [_centred(span, length, side)]
        count = 1 + math.ceil((last - first) / (side * (1 - _LEAST_OVERLAP)))
        return np.linspace(first, last, count).round().astype(int).tolist()

    lefts = starts((0, 1), width, window[1])
    return [(left, top) for top in starts(rows, height, window[0]) for left in lefts]


def _centred(span: Rows, length: int, side: int) -> int:
    """Return the start of the window that has `span` in its middle, as far as the image allows."""
    return max(0, min(round((sum(span) * length - side) / 2), length - side))
