"""Picture files. Whatever is stored, the rest of the package sees upright 8-bit RGB."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from roaddet.core import boxes as box_math
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})

# Pillow warns from 89 megapixels, which phones exceed. Its refusal at 178 stays.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageHeader:
    stored_size: tuple[int, int]  # width, height
    orientation: int  # the EXIF value; 5 to 8 exchange the axes

    @property
    def upright_size(self) -> tuple[int, int]:
        width, height = self.stored_size
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)

    def turn_upright(self, boxes: np.ndarray) -> np.ndarray:
        """Take boxes on the stored pixels to the upright picture."""
        width, height = self.stored_size
        matrices = {
            2: [[-1, 0, width], [0, 1, 0]],
            3: [[-1, 0, width], [0, -1, height]],
            4: [[1, 0, 0], [0, -1, height]],
            5: [[0, 1, 0], [1, 0, 0]],
            6: [[0, -1, height], [1, 0, 0]],
            7: [[0, -1, height], [-1, 0, width]],
            8: [[0, 1, 0], [-1, 0, width]],
        }
        matrix = matrices.get(self.orientation)
        return boxes if matrix is None else box_math.transform(boxes, np.array(matrix))


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_header(path: Path) -> ImageHeader:
    with opened_image(path) as image:
        exif, size = image.getexif(), image.size
        if image.format == "TIFF":  # whose size Pillow reports turned already
            size = exif[ExifTags.Base.ImageWidth], exif[ExifTags.Base.ImageLength]
        return ImageHeader(size, exif.get(ExifTags.Base.Orientation, 1))


def read_image(path: Path, least_scale: float = 1.0) -> np.ndarray:
    """(height, width, 3) uint8. A JPEG decodes faster at 1/2, 1/4 or 1/8, if `least_scale` allows that."""
    with opened_image(path) as image:
        if least_scale < 1:
            image.draft(None, (math.ceil(image.width * least_scale), math.ceil(image.height * least_scale)))
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)


def to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed range; save the picture with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def write_jpeg(path: Path, pixels: np.ndarray) -> None:
    with atomic_write(path, binary=True) as file:
        Image.fromarray(pixels).save(file, format="JPEG", quality=92)


def jpeg_bytes(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=80)
    return buffer.getvalue()


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except UnidentifiedImageError:
        raise UserError(f"Cannot read the image {path}: it is empty or not a picture.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {first_line(error)}.") from None
