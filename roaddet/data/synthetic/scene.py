"""Drawing one scene: a road in perspective with paint, manholes, damage and shadows."""

from typing import Protocol

import cv2
import numpy as np

from roaddet.core import boxes as box_math
from roaddet.core.camera import Camera
from roaddet.core.labelled import LabelledBoxes
from roaddet.data.synthetic.damage import KINDS, Damage, ring

_SUBPIXEL_BITS = 4
_PLACEMENT_TRIES = 12
_DAMAGE_COUNT_ODDS = (0.1, 0.2, 0.3, 0.25, 0.15)
_BOX_MARGIN = 0.016  # of the image's width: people draw a box a little wider than its crack


class Viewpoint(Protocol):
    def project(self, ground: np.ndarray) -> np.ndarray: ...

    def pixels_per_metre(self, ahead: np.ndarray) -> np.ndarray: ...


def draw_scene(rng: np.random.Generator, side: int = 256) -> tuple[np.ndarray, LabelledBoxes]:
    """Return a square RGB image and the boxes of its damage."""
    horizon, focal_length = side * rng.uniform(0.05, 0.2), side * rng.uniform(0.9, 1.1)
    camera = Camera(side / 2, horizon, focal_length, rng.uniform(2.1, 2.5))
    centre, half_width = rng.uniform(-0.5, 0.5), rng.uniform(2.9, 3.6)
    image = _asphalt_and_landscape(rng, camera, side, centre, half_width)
    _paint_lanes(rng, image, camera, centre, half_width)

    occupied: list[np.ndarray] = []
    manhole = Damage("", holes=[0.33 * ring(24)])
    if rng.random() < 0.4 and (cover := _place(rng, camera, side, manhole, occupied)):
        _draw_manhole(image, camera, cover.points)
    names = []
    first_box = len(occupied)
    for _ in range(rng.choice(len(_DAMAGE_COUNT_ODDS), p=_DAMAGE_COUNT_ODDS)):
        if damage := _place(rng, camera, side, KINDS[rng.integers(len(KINDS))](rng), occupied):
            draw_damage(rng, image, camera, damage)
            names.append(damage.name)
    return _light(rng, image, camera), LabelledBoxes.from_names(occupied[first_box:], names)


def draw_damage(rng: np.random.Generator, image: np.ndarray, camera: Viewpoint, damage: Damage) -> None:
    darkness = rng.uniform(15, 45)
    for line in damage.cracks:
        thickness = round(0.028 * float(camera.pixels_per_metre(line[:, 1]).mean()))
        _outline(image, camera, line, (darkness,) * 3, max(1, thickness), closed=False)
    for hole in damage.holes:
        middle = hole.mean(axis=0)
        bottom = middle + 0.75 * (hole - middle) + (0, 0.04)
        _fill(image, camera, hole, (darkness + 50, darkness + 42, darkness + 32))
        _fill(image, camera, bottom, (darkness + 8, darkness + 4, darkness))
        _outline(image, camera, hole, (175, 170, 160), 1, closed=True)


def _place(
    rng: np.random.Generator, camera: Camera, side: int, shape: Damage, occupied: list[np.ndarray]
) -> Damage | None:
    """Place `shape` on a free spot in full view, whose box joins `occupied`. None if there is no room."""
    for _ in range(_PLACEMENT_TRIES):
        column, row = rng.uniform((0.15, 0.5), (0.85, 0.92)) * side
        placed = shape.moved(np.array(camera.ground_at(column, row)))
        pixels = camera.project(placed.points)
        margin = _BOX_MARGIN * side
        box = np.r_[pixels.min(axis=0) - margin, pixels.max(axis=0) + margin].round()
        in_view = (box == box_math.clip(box, side, side)).all()
        if in_view and not box_math.pairwise_iou(box[None], np.array(occupied).reshape(-1, 4)).any():
            occupied.append(box)
            return placed
    return None


def _asphalt_and_landscape(
    rng: np.random.Generator, camera: Camera, side: int, centre: float, half_width: float
) -> np.ndarray:
    rows, columns = np.indices((side, side), dtype=np.float32)
    right, ahead = camera.ground_at(columns, rows)

    def ground_noise(cells_per_metre: float) -> np.ndarray:
        tile = rng.standard_normal((64, 64), dtype=np.float32)
        across, along = ((cells_per_metre * metres % 64).astype(np.float32) for metres in (right, ahead))
        return cv2.remap(tile, across, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    texture = 5 * ground_noise(0.8) + 9 * ground_noise(35) * np.minimum(1, 4 / ahead)
    asphalt = rng.uniform(105, 150) + rng.uniform(-4, 4, 3)
    grass = rng.uniform((60, 95, 40), (115, 130, 75))
    image = np.where((abs(right - centre) < half_width)[..., None], asphalt, grass) + texture[..., None]

    horizon = int(camera.horizon) + 2
    sky = np.linspace(rng.uniform((110, 150, 200), (170, 190, 235)), (215, 222, 230), horizon)
    image[:horizon] = sky[:, None]
    treetops = horizon * np.interp(columns[0], np.linspace(0, side, 24), rng.uniform(0.45, 1, 24))
    image[(rows >= treetops) & (rows < horizon)] = 0.6 * grass
    return image.clip(0, 255).astype(np.uint8)


def _paint_lanes(
    rng: np.random.Generator, image: np.ndarray, camera: Camera, centre: float, half_width: float
) -> None:
    def stripe(right: float, near: float, far: float, colour: tuple[float, ...]) -> None:
        corners = [(right - 0.06, near), (right + 0.06, near), (right + 0.06, far), (right - 0.06, far)]
        _fill(image, camera, np.array(corners), colour)

    white = (rng.uniform(195, 235),) * 3
    for side in (-1, 1):
        stripe(centre + side * (half_width - 0.3), 1, 200, white)
    colour = white if rng.random() < 0.6 else (215, 180, 70)
    for near in np.arange(rng.uniform(1, 5), 60, 5):
        stripe(centre, near, near + 2.2, colour)


def _draw_manhole(image: np.ndarray, camera: Camera, rim: np.ndarray) -> None:
    middle = rim.mean(axis=0)
    _fill(image, camera, rim, (88, 84, 82))
    for share in (1.0, 0.66, 0.33):
        _outline(image, camera, middle + share * (rim - middle), (52, 50, 50), 1, closed=True)


def _light(rng: np.random.Generator, image: np.ndarray, camera: Camera) -> np.ndarray:
    """Add soft shadows of things beside the road, exposure and sensor noise."""
    shade = np.zeros(image.shape[:2], np.uint8)
    for _ in range(rng.integers(0, 3)):
        middle = rng.choice([-1, 1]) * rng.uniform(1, 3), rng.uniform(3.5, 9)
        blob = ring(18) * rng.uniform(0.6, 1.2, (18, 1)) * rng.uniform((1, 0.3), (2.2, 1.3))
        _fill(shade, camera, middle + blob, (255,))
    exposure, depth = rng.uniform(0.85, 1.15), np.float32(rng.uniform(0.2, 0.4) / 255)
    gain = exposure * (1 - cv2.GaussianBlur(shade, (0, 0), 2) * depth)
    noise = 2 * rng.standard_normal(shade.shape, dtype=np.float32)
    return (image * gain[..., None] + noise[..., None]).clip(0, 255).astype(np.uint8)


def _fixed_point(camera: Viewpoint, ground: np.ndarray) -> list[np.ndarray]:
    return [(camera.project(ground) * 2**_SUBPIXEL_BITS).round().astype(np.int32)]


def _fill(image: np.ndarray, camera: Viewpoint, ground: np.ndarray, colour: tuple[float, ...]) -> None:
    cv2.fillPoly(image, _fixed_point(camera, ground), colour, cv2.LINE_AA, _SUBPIXEL_BITS)


def _outline(
    image: np.ndarray,
    camera: Viewpoint,
    ground: np.ndarray,
    colour: tuple[float, ...],
    thickness: int,
    closed: bool,
) -> None:
    cv2.polylines(image, _fixed_point(camera, ground), closed, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
