"""Boxes drawn on images."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from roaddet.core.labelled import Detections, LabelledBoxes

# Okabe and Ito's colours, which most colour-blind readers can tell apart. Black text shows on each.
_COLOURS = ("#E69F00", "#56B4E9", "#F0E442", "#CC79A7", "#009E73", "#D55E00", "#3D9BD9", "#FFFFFF")
_DARKER = {"#FFFFFF": "#000000", "#F0E442": "#8A8A00"}
# Pillow's own font has neither accents nor Cyrillic.
_FONT_FILE = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"


def colour_of(label: int, on_white: bool = False) -> str:
    colour = _COLOURS[label % len(_COLOURS)]
    return _DARKER.get(colour, colour) if on_white else colour


def draw_boxes(pixels: np.ndarray, labelled: LabelledBoxes) -> np.ndarray:
    """Return a copy of the image with each box, its class and, for detections, its score."""
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    longer_side = max(image.size)
    font = _font(max(11, longer_side // 40))
    # Names of folders on macOS hold each accent apart from its letter.
    captions = [unicodedata.normalize("NFC", name) for name in labelled.names]
    if isinstance(labelled, Detections):
        captions = [f"{name} {score:.2f}" for name, score in zip(captions, labelled.scores, strict=True)]
    # The highest scores come first, and are drawn last to stay on top.
    rows = list(zip(labelled.boxes.tolist(), labelled.labels, captions, strict=True))
    for box, label, caption in reversed(rows):
        colour = colour_of(label)
        draw.rectangle(box, outline=colour, width=max(1, round(longer_side / 300)))
        _, _, width, height = draw.textbbox((0, 0), caption, font)
        left, top = max(0, min(box[0], image.width - width - 4)), max(0, box[1] - height - 3)
        draw.rectangle((left, top, left + width + 3, top + height + 2), fill=colour)
        draw.text((left + 2, top), caption, "black", font)
    return np.asarray(image)


def image_grid(images: Sequence[np.ndarray], columns: int = 4, gap: int = 4) -> np.ndarray:
    """Arrange images of one size in a grid."""
    height, width = np.add(images[0].shape[:2], gap)
    columns = min(columns, len(images))
    grid = np.full((math.ceil(len(images) / columns) * height - gap, columns * width - gap, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * height, index % columns * width
        grid[top : top + height - gap, left : left + width - gap] = image
    return grid


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Load the font without importing matplotlib, which is slow and writes to the home folder."""
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(_FONT_FILE)), size)
