"""Resizing images, the same way for training and prediction."""

import cv2
import numpy as np


def fit_scale(width: float, height: float, image_size: tuple[int, int]) -> float:
    """Return the factor that makes an image just fit into `image_size` (height, width)."""
    return min(image_size[0] / height, image_size[1] / width)


def rescale(image: np.ndarray, scale: float, quickly: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the image at `scale`, and the exact (4,) factors that take its boxes there.

    Down to half size, interpolation still draws on every pixel, and `quickly` settles for it.
    """
    height, width = image.shape[:2]
    new_width, new_height = max(1, round(width * scale)), max(1, round(height * scale))
    if (new_width, new_height) != (width, height):
        image = cv2.resize(image, (new_width, new_height), interpolation=_method(scale, quickly))
    return image, np.array([new_width / width, new_height / height] * 2)


def letterbox(
    image: np.ndarray, image_size: tuple[int, int], colour: tuple[int, ...], left: int = 0, top: int = 0
) -> np.ndarray:
    """Return a canvas of `image_size` with the image's corner at (left, top). What overhangs is cut off."""
    visible = image[max(0, -top) : image_size[0] - top, max(0, -left) : image_size[1] - left]
    top, left = max(0, top), max(0, left)
    bottom, right = image_size[0] - top - visible.shape[0], image_size[1] - left - visible.shape[1]
    return cv2.copyMakeBorder(visible, top, bottom, left, right, cv2.BORDER_CONSTANT, value=colour)


def stretch(image: np.ndarray, image_size: tuple[int, int], quickly: bool = False) -> np.ndarray:
    """Return the image at exactly `image_size`, as classifiers take it."""
    scale = fit_scale(image.shape[1], image.shape[0], image_size)
    return cv2.resize(image, image_size[::-1], interpolation=_method(scale, quickly))


def _method(scale: float, quickly: bool) -> int:
    # Sampling would skip over hairline cracks when shrinking; averaging keeps them.
    return cv2.INTER_AREA if scale < (0.5 if quickly else 1) else cv2.INTER_LINEAR
