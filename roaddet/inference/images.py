"""Pixels from whatever a user passes as an image, decoded no larger than the work needs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from roaddet.core.boxes import sides
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.resizing import rescale
from roaddet.data.images.patches import read_patch
from roaddet.formats.images import read_header, read_image, to_rgb

if TYPE_CHECKING:
    from roaddet.formats.video import Frame

type ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image | Frame | Record

# A decoder's own shrinking is cruder than ours. From twice the final size, that no longer shows.
_DECODING_MARGIN = 2


class DecodedImage(NamedTuple):
    pixels: np.ndarray  # upright RGB, perhaps smaller than the image
    width: int
    height: int

    def at(self, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels at `scale` of the image's size, and the (4,) factors that scale its boxes."""
        pixels = rescale(self.pixels, scale * self.width / self.pixels.shape[1])[0]
        return pixels, np.array([pixels.shape[1] / self.width, pixels.shape[0] / self.height] * 2)


def load_image(image: ImageSource, largest_scale: Callable[[int, int], float]) -> DecodedImage:
    """Decode an image. `largest_scale` gives, for a width and a height, the largest scale that is needed."""
    if isinstance(image, str | os.PathLike):
        size = read_header(Path(image)).upright_size
        return DecodedImage(read_image(Path(image), _DECODING_MARGIN * largest_scale(*size)), *size)
    if isinstance(image, Record):  # a patch
        width, height = sides(image.boxes)[0].round().astype(int).tolist()
        return DecodedImage(read_patch(image, _DECODING_MARGIN * largest_scale(width, height)), width, height)
    if isinstance(image, Image.Image):
        try:
            image = to_rgb(ImageOps.exif_transpose(image))
        except (ValueError, OSError) as error:
            raise UserError(f"Cannot use this image: {error}.") from None
    if isinstance(image, np.ndarray):
        if image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size:
            return DecodedImage(image, image.shape[1], image.shape[0])
        found = f"a {image.dtype} array of shape {image.shape}"
    else:
        from roaddet.formats.video import Frame

        if isinstance(image, Frame):
            scale = min(1, _DECODING_MARGIN * largest_scale(*image.size))
            return DecodedImage(image.pixels(scale), *image.size)
        found = f"a {type(image).__name__}"
    raise UserError(f"An image is a path, a PIL image or a (height, width, 3) uint8 RGB array, not {found}.")
