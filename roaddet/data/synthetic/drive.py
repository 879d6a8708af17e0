"""A synthetic drive: a winding road with known defects, the video of it, and a noisy track."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.camera import Camera
from roaddet.core.files import write_text
from roaddet.core.labelled import LabelledBoxes
from roaddet.core.parallel import map_ahead
from roaddet.data.synthetic.damage import KINDS, Damage
from roaddet.data.synthetic.scene import draw_damage
from roaddet.formats.tracks import to_gpx
from roaddet.formats.video import write_video

# Metres up, degrees down and degrees of view: about those of the scenes that the demo trains on.
MOUNTING = 2.15, 21.0, 56.0
ORIGIN = 10.0, 60.0  # longitude, latitude

_METRES_A_DEGREE = 55_800.0, 111_412.0  # there
_PIXELS_A_METRE = 60
_HALF_WIDTH, _VERGE = 3.2, 0.8
_SIGHT = 14.0  # metres; further off, a box would be a few pixels high
_RUN_IN, _RUN_OUT = 25.0, 25.0  # without damage
_TILE_METRES = 50
_ASPHALT = 128
_STEP_SECONDS = 0.01


@dataclass(frozen=True)
class Placed:
    """A defect at (right of the centre line, along the road). `photo` stands in for its drawing."""

    damage: Damage
    photo: np.ndarray | None = None

    @cached_property
    def corners(self) -> np.ndarray:
        return np.stack([self.damage.points.min(axis=0), self.damage.points.max(axis=0)])


def scatter_damage(rng: np.random.Generator, metres: float, mean_gap: float = 12.0) -> list[Placed]:
    """Place defects at random, some close together, but none on another."""
    placed: list[Placed] = []
    along = _RUN_IN
    while (along := along + rng.exponential(mean_gap * (1 + 0.8 * np.sin(along / 70)))) < metres - _RUN_OUT:
        new = Placed(KINDS[rng.integers(len(KINDS))](rng).moved(np.array([rng.uniform(-1.4, 1.4), along])))
        others = np.reshape([each.corners for each in placed[-5:]], (-1, 4))
        with_margin = new.corners.reshape(1, 4) + np.array([-0.3, -0.6, 0.3, 0.6])
        if not box_math.pairwise_iou(with_margin, others).any():
            placed.append(new)
    return placed


def half_a_year_later(rng: np.random.Generator, defects: Sequence[Placed], metres: float) -> list[Placed]:
    """Return the defects after every fifth was repaired, every fifth has grown, and some new ones came."""
    kept = []
    for number, each in enumerate(defects):
        centre = each.corners.mean(axis=0)
        if number % 5:
            kept.append(Placed(each.damage.scaled(1.6, centre)) if number % 5 == 1 else each)
    taken = np.array([each.corners.mean(axis=0)[1] for each in defects])
    return kept + [new for new in scatter_damage(rng, metres, 30) if abs(taken - new.corners[0, 1]).min() > 6]


class SyntheticDrive:
    """A drive past `defects`, on which the car speeds up, slows down, and waits once at a light."""

    def __init__(
        self, defects: Sequence[Placed], metres: float, speed: float = 12.0, wait: float = 8.0
    ) -> None:
        self.defects, self._camera = defects, Camera.pitched(*MOUNTING)
        self._marks = np.arange(-20, metres + 120, 0.25)
        self._headings = 0.9 + 0.9 * np.sin(self._marks / 90)
        self._line = 0.25 * np.column_stack([np.sin(self._headings), np.cos(self._headings)]).cumsum(axis=0)
        times = np.arange(0, 2 * metres / speed + wait + 20, _STEP_SECONDS)
        from_the_light = abs(times - 0.4 * metres / speed - wait / 2) - wait / 2
        speeds = np.minimum(speed * (1 + 0.2 * np.sin(times / 5)), 2.5 * from_the_light.clip(min=0))
        self._driven = speeds.cumsum() * _STEP_SECONDS
        self.seconds = float(times[self._driven.searchsorted(metres)])
        self._tiles: dict[int, np.ndarray] = {}

    def positions(self) -> np.ndarray:
        """Return (N, 2) longitudes and latitudes of the defects."""
        centres = np.reshape([each.corners.mean(axis=0) for each in self.defects], (-1, 2))
        return _degrees(self._world(centres))

    def fixes(
        self, rng: np.random.Generator, start: float, noise: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a fix a second, with drift, jitter and the odd jump, and each one's error in metres."""
        times = np.arange(0, self.seconds + 1)
        drift = rng.normal(0, 1.5 * noise, 2)
        errors = np.array([drift := 0.98 * drift + rng.normal(0, 0.3 * noise, 2) for _ in times])
        errors += rng.normal(0, 0.7 * noise, errors.shape)
        errors[17::41] += 200 * noise
        places = self._world(np.column_stack([0 * times, self._driven_at(times)])) + errors
        return np.column_stack([start + times, _degrees(places)]), np.linalg.norm(errors, axis=1)

    def boxes(self, time: float, side: int) -> tuple[LabelledBoxes, np.ndarray]:
        """Return the boxes and numbers of the defects that are near, and in view by a third or more."""
        boxes, numbers, driven = [], [], self._driven_at(time)
        for number, each in enumerate(self.defects):
            if driven < each.corners[1, 1] and each.corners[0, 1] < driven + _SIGHT:
                ground = self._from_camera(self._world(each.damage.points), driven)
                pixels = (self._camera.project(ground.clip((-np.inf, 0.1))) + 0.5) * side
                box = np.r_[pixels.min(axis=0) - 1, pixels.max(axis=0) + 1][None]
                if box_math.areas(visible := box_math.clip(box, side, side)) > box_math.areas(box) / 3:
                    boxes.append(visible[0])
                    numbers.append(number)
        names = [self.defects[number].damage.name for number in numbers]
        return LabelledBoxes.from_names(boxes, names), np.array(numbers, int)

    def frames(self, rate: float, side: int) -> Iterator[tuple[float, np.ndarray]]:
        times = np.arange(0, self.seconds, 1 / rate).tolist()
        yield from zip(times, map_ahead(lambda time: self._frame(time, side), times, 8), strict=True)

    def write(
        self, video: Path, track: Path, rng: np.random.Generator, start: float, rate: int, side: int
    ) -> None:
        write_text(track, to_gpx(self.fixes(rng, start)[0]))
        with write_video(video, Fraction(rate), start) as writer:
            for time, pixels in self.frames(rate, side):
                writer.add(pixels, time)
            writer.finish(time + 1 / rate)

    def _driven_at(self, time: float | np.ndarray) -> np.ndarray:
        return self._driven[np.round(np.divide(time, _STEP_SECONDS)).astype(int)]

    def _world(self, on_road: np.ndarray) -> np.ndarray:
        right, along = on_road.T
        east, north = (np.interp(along, self._marks, each) for each in self._line.T)
        heading = np.interp(along, self._marks, self._headings)
        return np.column_stack([east + right * np.cos(heading), north - right * np.sin(heading)])

    def _from_camera(self, points: np.ndarray, driven: np.ndarray) -> np.ndarray:
        heading = np.interp(driven, self._marks, self._headings)
        turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
        return (points - self._world(np.array([[0, driven]]))) @ turn

    def _frame(self, time: float, side: int) -> np.ndarray:
        """Draw one frame at twice the size, so that thin cracks do not flicker."""
        driven, steps = self._driven_at(time), ((np.arange(2 * side) + 0.5) / (2 * side) - 0.5)
        right, ahead = self._camera.ground_at(steps[None], steps[:, None])
        marks = driven + np.arange(0, _TILE_METRES - 1, 0.5)
        centre = self._from_camera(self._world(np.column_stack([0 * marks, marks])), driven)
        along, offset = (np.interp(ahead, centre[:, 1], each) for each in (marks, centre[:, 0]))
        tile = int(driven // _TILE_METRES)
        columns = ((right - offset + _HALF_WIDTH + _VERGE) * _PIXELS_A_METRE).astype(np.float32)
        rows = ((along - tile * _TILE_METRES) * _PIXELS_A_METRE).astype(np.float32)
        rows = np.broadcast_to(rows, columns.shape).copy()
        image = cv2.remap(self._tile(tile), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        image[ahead[:, 0] > centre[-1, 1]] = 50, 66, 36  # trees
        image[steps < self._camera.horizon - 0.02] = 170, 195, 228
        return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)

    def _tile(self, number: int) -> np.ndarray:
        """Return the road from above, for twice `_TILE_METRES` from that tile's start."""
        if (image := self._tiles.get(number)) is None:
            image = np.vstack([_bare_road(number), _bare_road(number + 1)])
            view = _FromAbove(number * _TILE_METRES)
            for index, each in enumerate(self.defects):
                (left, top), (right, bottom) = view.project(each.corners).round().astype(int)
                if each.photo is None and bottom > 0 and top < len(image):
                    draw_damage(np.random.default_rng(index), image, view, each.damage)
                elif each.photo is not None and top >= 0 and bottom <= len(image):
                    size = right - left, bottom - top
                    patch = cv2.resize(each.photo[::-1], size, interpolation=cv2.INTER_AREA)
                    image[top:bottom, left:right] = (patch - patch.mean(axis=(0, 1)) + _ASPHALT).clip(0, 255)
            recent = {key: tile for key, tile in self._tiles.items() if key >= number - 1}
            self._tiles = recent | {number: image}
        return image


@dataclass(frozen=True)
class _FromAbove:
    start: float

    def project(self, ground: np.ndarray) -> np.ndarray:
        return (ground + np.array([_HALF_WIDTH + _VERGE, -self.start])) * _PIXELS_A_METRE

    def pixels_per_metre(self, ahead: np.ndarray) -> np.ndarray:
        return np.full_like(ahead, _PIXELS_A_METRE)


def _bare_road(number: int) -> np.ndarray:
    rng = np.random.default_rng(number)
    size = round(2 * (_HALF_WIDTH + _VERGE) * _PIXELS_A_METRE), _TILE_METRES * _PIXELS_A_METRE
    from_the_middle = abs(np.arange(size[0]) / _PIXELS_A_METRE - _HALF_WIDTH - _VERGE)[:, None]
    across = np.where(from_the_middle < _HALF_WIDTH, _ASPHALT, (85, 112, 58))
    across = np.where(abs(from_the_middle - _HALF_WIDTH + 0.3) < 0.06, 215, across)
    texture = sum(
        depth * cv2.resize(rng.standard_normal((size[1] // cell, size[0] // cell), np.float32), size)
        for depth, cell in ((4, 75), (8, 2))
    )
    is_textured = from_the_middle < _HALF_WIDTH + _VERGE / 2
    return (across + np.asarray(texture)[..., None] * is_textured).clip(0, 255).astype(np.uint8)


def _degrees(points: np.ndarray) -> np.ndarray:
    return ORIGIN + points / _METRES_A_DEGREE
