"""Which rows of an image a detector looks at, and at what scale. Training and prediction both follow it.

A fixed camera has its horizon and its bonnet in the same rows of every frame, so a frame's row profile
tells whether it comes from a viewpoint of the training data. If it does, the detector gets the rows in
which that viewpoint showed damage. Any other frame is searched from top to bottom.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from roaddet.core.metadata import PROFILE_ROWS, ModelMetadata, Viewpoint
from roaddet.core.resizing import fit_scale

Rows = tuple[float, float]  # top and bottom, as shares of the height

ALL_ROWS: Rows = 0.0, 1.0
# Frames of RDD's other cameras reach 0.46 with the Czech one. A false match hides rows; a miss costs time.
LEAST_CORRELATION = 0.5

_SAMPLES_PER_CELL = 6
_LEAST_GAIN_OF_STRIPS = 1.5
_THINNEST_BAND = 1 / 16  # of the height, which bounds the strips of a sliver
# Enlarging by less than this only blurs.
_LEAST_ENLARGEMENT = 1.06


@dataclass(frozen=True)
class Framing:
    image_size: tuple[int, int]  # height and width of the model's input
    viewpoints: tuple[Viewpoint, ...] = ()  # without any, the model takes every image whole
    square_side: int | None = None  # of the square within whose pixels `image_size` was fitted

    @classmethod
    def of(cls, metadata: ModelMetadata) -> Self:
        return cls(metadata.image_size, metadata.viewpoints, metadata.square_side)

    def road_rows(self, pixels: np.ndarray) -> Rows:
        return self.rows_of_profile(row_profile(pixels)) if self.viewpoints else ALL_ROWS

    def rows_of_profile(self, profile: np.ndarray) -> Rows:
        correlations = self._profiles @ profile
        if correlations.max(initial=0) < LEAST_CORRELATION:
            return ALL_ROWS
        return self.viewpoints[correlations.argmax()].road_rows

    def scale(self, width: float, height: float, rows: Rows = ALL_ROWS) -> float:
        """Return the factor at which these rows of an image fit into one input."""
        scale = fit_scale(width, height * max(rows[1] - rows[0], _THINNEST_BAND), self.image_size)
        return 1.0 if self.viewpoints and 1 < scale < _LEAST_ENLARGEMENT else scale

    def largest_scale(self, width: float, height: float) -> float:
        """Return the most that any image of this size is scaled by, whichever rows hold its road."""
        return self.scale(width, height, (0, _THINNEST_BAND) if self.viewpoints else ALL_ROWS)

    def strip_scale(self, width: float, height: float, rows: Rows) -> float | None:
        """Return the scale of strips that span the width, if one input would shrink these rows too much."""
        scale = self.largest_scale(width, height)
        return scale if scale > _LEAST_GAIN_OF_STRIPS * self.scale(width, height, rows) else None

    @cached_property
    def _profiles(self) -> np.ndarray:
        return np.reshape([each.profile for each in self.viewpoints], (-1, 3 * (PROFILE_ROWS - 1)))


def row_profile(pixels: np.ndarray) -> np.ndarray:
    """Describe how brightness and texture change from row to row, as a unit vector.

    Resolution, exposure and mirroring do not change it.
    """
    sampled = cv2.cvtColor(cv2.resize(pixels, (PROFILE_ROWS * _SAMPLES_PER_CELL,) * 2), cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(sampled, (PROFILE_ROWS,) * 2, interpolation=cv2.INTER_AREA)
    brightness = np.log(thumbnail + 8.0)
    textures = [np.log(abs(slopes).mean(axis=1) + 0.005) for slopes in np.gradient(brightness)]
    changes = np.diff([*textures, brightness.mean(axis=1)])
    return unit(unit(changes - changes.mean(axis=1, keepdims=True)).ravel())


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1 along the last axis. Zeros, as a blank image gives, stay zeros."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)
