"""Synthetic frames of fixed cameras: dark, with a horizon, a bonnet and white damage."""

import cv2
import numpy as np
from PIL import Image

from roaddet.core.framing import row_profile
from roaddet.core.labelled import Record
from roaddet.core.metadata import Viewpoint

LOW_ROAD, HIGH_ROAD = (0.6, 0.9), (0.1, 0.45)


def frame(seed, road=LOW_ROAD, boxes=(), size=(256, 256)):
    """`road` has the rows of the horizon and the bonnet, or is None for a camera that looks down."""
    rng, (width, height) = np.random.default_rng(seed), size
    clutter = cv2.resize(rng.uniform(0.4, 1.2, (24, 24)), size, interpolation=cv2.INTER_CUBIC)
    pixels = 80 * clutter
    if road:
        horizon, bonnet = (round(row * height) for row in road)
        pixels[horizon:bonnet] = 90 + 6 * clutter[horizon:bonnet]
        pixels[bonnet:] = 15 * clutter[bonnet:]
    pixels = np.repeat((pixels * rng.uniform(0.6, 1.2)).astype(np.uint8)[..., None], 3, axis=2)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 255
    assert pixels.shape == (height, width, 3)
    return pixels


def viewpoint(road=LOW_ROAD):
    mean = np.mean([row_profile(frame(seed, road)) for seed in range(20)], axis=0)
    return Viewpoint(profile=(mean / np.linalg.norm(mean)).tolist(), road_rows=road)


def drive(folder, count, road=LOW_ROAD, size=(256, 256), seed=0):
    """Write frames with one box each, anywhere on the road, and return their records."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, records = np.random.default_rng(seed), []
    first, last = (round(row * size[1]) for row in road or (0, 1))
    for number in range(count):
        left, top = int(rng.integers(size[0] - 12)), int(rng.integers(first, last - 8, endpoint=True))
        box, path = (left, top, left + 12, top + 8), folder / f"{number}.jpg"
        Image.fromarray(frame([seed, number], road, [box], size)).save(path, quality=95)
        records.append(
            Record.from_names([box], ["D00"], name=path.name, path=path, width=size[0], height=size[1])
        )
    return records
