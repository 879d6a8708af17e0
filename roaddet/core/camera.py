"""A dashcam over a flat road. Ground points are (metres to the right, metres ahead)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Camera:
    """A level pinhole camera. A pitched one sees flat ground as a level one that stands further back."""

    middle: float  # the image column that is straight ahead
    horizon: float  # the image row of the horizon
    focal_length: float  # in pixels
    metres_up: float
    metres_back: float = 0.0

    @classmethod
    def pitched(cls, metres_up: float, degrees_down: float, degrees_of_view: float) -> Self:
        """Build a camera whose pixels count from the image's centre, in units of its longer side."""
        focal_length, pitch = 0.5 / math.tan(math.radians(degrees_of_view) / 2), math.radians(degrees_down)
        tangent, cosine = math.tan(pitch), math.cos(pitch)
        return cls(
            0.0, -focal_length * tangent, focal_length / cosine, metres_up / cosine, metres_up * tangent
        )

    def project(self, ground: np.ndarray) -> np.ndarray:
        """Return the (column, row) of (..., 2) ground points."""
        scale = self.pixels_per_metre(ground[..., 1])
        return np.stack(
            [self.middle + ground[..., 0] * scale, self.horizon + self.metres_up * scale], axis=-1
        )

    def pixels_per_metre(self, ahead: np.ndarray) -> np.ndarray:
        return self.focal_length / (ahead + self.metres_back)

    def ground_at(self, column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Invert `project`. Rows above the horizon are taken to be just below it."""
        scale = np.maximum(row - self.horizon, self.focal_length / 256) / self.metres_up
        return (column - self.middle) / scale, self.focal_length / scale - self.metres_back


def centred(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the boxes in the pixels of `Camera.pitched`."""
    return (boxes - np.array([width, height] * 2) / 2) / max(width, height)
