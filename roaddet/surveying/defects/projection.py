"""Every box of a drive, and where on the road it lies."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from roaddet.core.camera import Camera
from roaddet.surveying.drive.earth import forward

# Beyond this, a pixel covers metres of road.
FARTHEST = 40.0


@dataclass(frozen=True)
class DriveDetections:
    """The detections of a drive as columns, in the order of time."""

    frames: np.ndarray  # the number of each one's frame
    times: np.ndarray
    poses: np.ndarray  # (N, 5) as `track.Pose`
    boxes: np.ndarray  # (N, 4) in the pixels of `Camera.pitched`
    is_cut: np.ndarray  # by the image's edge
    labels: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | tuple[np.ndarray | slice | None, ...]) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @property
    def places(self) -> np.ndarray:
        return self.poses[..., :2]

    @property
    def headings(self) -> np.ndarray:
        return self.poses[..., 2]

    @property
    def driven(self) -> np.ndarray:
        return self.poses[..., 3]

    @property
    def stretches(self) -> np.ndarray:
        return self.poses[..., 4]

    def to_world(self, ground: np.ndarray) -> np.ndarray:
        """Convert (right, ahead) of each detection's camera to (east, north)."""
        ahead = forward(self.headings)
        return self.places + ground[..., :1] * ahead[..., ::-1] * (1, -1) + ground[..., 1:] * ahead

    def from_world(self, points: np.ndarray) -> np.ndarray:
        ahead, offsets = forward(self.headings), points - self.places
        return np.stack([(offsets * ahead[..., ::-1] * (1, -1)).sum(-1), (offsets * ahead).sum(-1)], axis=-1)

    def by_frame(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.frames)) + 1) if len(self) else []


@dataclass(frozen=True)
class Footprints(DriveDetections):
    """Detections with the rectangle on the road that each box shows, relative to the camera."""

    centres: np.ndarray  # (N, 2) right and ahead; NaN off the road
    sizes: np.ndarray  # (N, 2) across and along
    range_errors: np.ndarray

    @classmethod
    def of(cls, detections: DriveDetections, camera: Camera) -> Self:
        left, top, right, bottom = detections.boxes.T
        (near_left, near), (near_right, _) = camera.ground_at(left, bottom), camera.ground_at(right, bottom)
        far = camera.ground_at(left, top)[1].clip(max=FARTHEST)
        # Lines along the road lean towards the middle, so a box's inner side belongs to the far end.
        growth = camera.pixels_per_metre(near) / camera.pixels_per_metre(far)
        left, right = np.maximum(near_left, near_left * growth), np.minimum(near_right, near_right * growth)
        centres = np.column_stack([left + right, near + far]) / 2
        centres[(near >= FARTHEST) | (bottom <= camera.horizon)] = np.nan
        sizes = np.column_stack([np.maximum(right - left, 0.3 * (near_right - near_left)), far - near])
        # A car nods by about half a degree.
        errors = 0.25 + 0.008 * centres[:, 1] ** 2 / camera.metres_up
        is_cut = detections.is_cut | (far == FARTHEST)
        return cls(**vars(detections) | {"is_cut": is_cut}, centres=centres, sizes=sizes, range_errors=errors)
