"""Segmentation masks, whose regions become boxes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.core.labelled import Annotation
from roaddet.formats.images import opened_image, to_rgb, upright
from roaddet.formats.values import class_name

DEFAULT_CLASS = "damage"

# What road data sets mask besides the damage.
_NOT_DAMAGE = frozenset(
    {"lane", "lanes", "road", "roi", "background", "bg", "sky", "ignore", "void", "unlabeled"}
)
_MOST_COLOURS = 32
_WHITE = 0xFFFFFF
# As shares of the image's longer side.
_WIDEST_GAP = 0.025
_SMALLEST_REGION = 0.0065  # the side of a square with as many pixels


def is_damage(name: str) -> bool:
    return name.lower() not in _NOT_DAMAGE


def looks_like_mask(path: Path) -> bool:
    """Tell whether an image has a few flat colours, black among them, or is nearly all black and white."""
    with opened_image(path) as image:
        pixels = _pixels(image)
    pixels = pixels[:: max(1, len(pixels) // 128), :: max(1, len(pixels) // 128)]
    colours = np.unique(_packed(pixels))
    if len(colours) <= _MOST_COLOURS and (colours[0] == 0 or colours.tolist() == [_WHITE]):
        return True
    return _is_black_and_white(pixels)


def read_colour_names(path: Path) -> dict[int, str]:
    """Read the `labelmap.txt` of CVAT and Datumaro, whose lines are `name:red,green,blue::`."""
    lines = re.findall(
        r"^([^#:\n][^:\n]*):\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})", read_text(path), re.MULTILINE
    )
    return {int(r) << 16 | int(g) << 8 | int(b): class_name(name) for name, r, g, b in lines if name.strip()}


def read(
    path: Path, name: str | None, colour_names: Mapping[int, str], id_names: Sequence[str]
) -> Annotation:
    """Read one mask. Without a class `name`, each of its colours or values is a class."""
    with opened_image(path) as stored:
        image = upright(stored)
        pixels = _pixels(image)
        ids = np.asarray(image) if image.mode == "P" else None
    boxes, names = [], []
    for own, layer in _layers(path, pixels, ids, name, colour_names, id_names):
        found = region_boxes(layer) if is_damage(own) else []
        boxes += found
        names += [own] * len(found)
    return Annotation.from_names(boxes, names, source=path, stated_size=image.size)


def region_boxes(mask: np.ndarray) -> list[list[int]]:
    """Return a box around each group of near pixels. A speck that stands alone gets none."""
    import cv2  # slow to load, and only masks need it here

    reach = max(1, round(max(mask.shape) * _WIDEST_GAP))
    grown = cv2.dilate(mask.view(np.uint8), np.ones((reach, reach), np.uint8))
    # Outlines give the regions' extents several times faster than `connectedComponentsWithStats` does.
    regions, outlines = cv2.connectedComponents(grown)[1], defaultdict(list)
    for outline in cv2.findContours(grown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y = outline[0, 0]
        outlines[regions[y, x]].append(outline)  # a region has one more for each hole
    boxes = []
    for region in sorted(outlines):
        left, top, width, height = cv2.boundingRect(np.concatenate(outlines[region]))
        window = np.s_[top : top + height, left : left + width]
        own = mask[window] & (regions[window] == region)
        if np.count_nonzero(own) >= (_SMALLEST_REGION * max(mask.shape)) ** 2:
            x, y, width, height = cv2.boundingRect(own.view(np.uint8))
            boxes.append([left + x, top + y, left + x + width, top + y + height])
    return boxes


def _layers(
    path: Path,
    pixels: np.ndarray,
    ids: np.ndarray | None,
    name: str | None,
    colour_names: Mapping[int, str],
    id_names: Sequence[str],
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the pixels of each class."""
    if not pixels.max() and not colour_names:
        return
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg", ".jfif", ".webp")
    if name:
        # Soft edges and JPEG's ringing are darker than what was painted.
        yield name, brightness > (127 if is_lossy else brightness.max() // 2)
        return
    packed = _packed(pixels)
    colours = np.unique(packed).tolist()
    # Greys that are fewer than the white pixels are its soft edges, where class ids would all be dark.
    is_painted_white = np.count_nonzero(packed == _WHITE) >= np.count_nonzero(packed) / 2 and (
        len(colours) <= 2 or (packed[brightness > 63] != _WHITE).any()
    )
    if len(colours) > _MOST_COLOURS or is_lossy or (is_painted_white and not colour_names):
        if not _is_black_and_white(pixels) and not is_painted_white:
            raise UserError(f"{path} lies among masks, but has too many colours for one. Mend or move it.")
        yield DEFAULT_CLASS, brightness > 127
        return
    for colour in colours:
        layer = packed == colour
        is_grey = colour == (colour & 0xFF) * 0x010101
        value = int(ids[layer][0]) if ids is not None else colour & 0xFF if is_grey else None
        if colour in colour_names:
            yield colour_names[colour], layer
        elif value is None:
            yield f"{colour:06x}", layer
        elif colour and value != 255:  # which marks pixels to ignore among class ids
            yield id_names[value] if value < len(id_names) else str(value), layer


def _pixels(image: Image.Image) -> np.ndarray:
    """Return (height, width, 3) pixels, black where it is transparent."""
    if image.mode.startswith("I"):  # 16 bits, which hold ids rather than brightness
        image = Image.fromarray(np.asarray(image).clip(0, 255).astype(np.uint8))
    if image.mode in ("RGBA", "LA"):
        return to_rgb(image) * (np.asarray(image.getchannel("A")) > 0)[..., None]
    return to_rgb(image)


def _packed(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = (pixels[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _is_black_and_white(pixels: np.ndarray) -> bool:
    return bool(((pixels < 12).all(axis=-1) | (pixels > 243).all(axis=-1)).mean() > 0.8)
