"""A dashcam over a flat road. Ground points are (metres to the right, metres ahead)."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    horizon: float  # the picture row of the horizon
    focal_length: float  # in pixels
    metres_up: float

    def project(self, ground: np.ndarray) -> np.ndarray:
        """(..., 2) ground points as (column, row)."""
        scale = self.pixels_per_metre(ground[..., 1])
        return np.stack(
            [self.width / 2 + ground[..., 0] * scale, self.horizon + self.metres_up * scale], axis=-1
        )

    def pixels_per_metre(self, ahead: np.ndarray) -> np.ndarray:
        return self.focal_length / ahead

    def ground_at(self, column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `project`. Rows above the horizon are taken to be just below it."""
        scale = np.maximum(row - self.horizon, 1.0) / self.metres_up
        return (column - self.width / 2) / scale, self.focal_length / scale
