"""Image files. Whatever is stored, the rest of the package sees upright 8-bit RGB."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from roaddet.core import boxes as box_math
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif"})
_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".3gp"}
)

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What Pillow raises on EXIF that breaks the standard.
EXIF_ERRORS = (SyntaxError, ValueError, TypeError, KeyError, IndexError, OverflowError, struct.error)

# Pillow warns from 89 megapixels, which phones exceed. Its refusal at 178 stays.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It also warns of each odd EXIF tag, without naming the file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


@dataclass(frozen=True)
class ImageHeader:
    stored_size: tuple[int, int]  # width, height
    orientation: int  # the EXIF value; 5 to 8 exchange the axes

    @property
    def upright_size(self) -> tuple[int, int]:
        width, height = self.stored_size
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)

    def turn_upright(self, boxes: np.ndarray) -> np.ndarray:
        """Take boxes on the stored pixels to the upright image."""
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


def is_video(path: PurePath) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def read_header(path: Path) -> ImageHeader:
    with opened_image(path) as image:
        size = image.size
        if image.format == "TIFF":  # whose size Pillow reports turned already
            size = image.getexif()[ExifTags.Base.ImageWidth], image.getexif()[ExifTags.Base.ImageLength]
        return ImageHeader(size, _orientation(image))


def upright(image: Image.Image) -> Image.Image:
    """Turn an image by its EXIF. Pillow's `exif_transpose` also rewrites all tags, and fails on odd ones."""
    image.load()  # which turns a TIFF, and removes its tag
    transpose = _TRANSPOSES.get(_orientation(image))
    return image if transpose is None else image.transpose(transpose)


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, which programs have also written as text, bytes, a fraction and a list."""
    with suppress(*EXIF_ERRORS):
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        if isinstance(value, bytes):
            value = value.strip(b"\0")[0] % ord("0")
        value = value[0] if isinstance(value, tuple | str) else value
        if int(value) in _TRANSPOSES:
            return int(value)
    return 1


def read_image(path: Path, least_scale: float = 1.0) -> np.ndarray:
    """Return (height, width, 3) uint8. A JPEG decodes faster at 1/2, 1/4 or 1/8, if `least_scale` allows."""
    with opened_image(path) as image:
        if least_scale < 1:
            image.draft(None, (math.ceil(image.width * least_scale), math.ceil(image.height * least_scale)))
        return to_rgb(upright(image))


def to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed range; save the image with 8 or 16 bits")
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
        with _open(path) as image:
            yield image
    except UnidentifiedImageError:
        raise UserError(f"Cannot read the image {path}: it is empty or not an image.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {first_line(error)}.") from None


class _JpegWithoutResolution(JpegImageFile):
    """Pillow refuses a whole JPEG if the resolution in its EXIF is an empty list."""

    def _read_dpi_from_exif(self) -> None:
        pass


def _open(path: Path) -> Image.Image:
    with suppress(UnidentifiedImageError):
        return Image.open(path)
    with suppress(SyntaxError):
        return _JpegWithoutResolution(path)
    _register_heif()  # whatever the suffix, as phones also pass HEIC on as .jpg
    return Image.open(path)


@cache
def _register_heif() -> None:
    import pi_heif

    pi_heif.register_heif_opener()
