"""Blur, contrast and noise: measuring them, and restoring or dropping a poor image.

Sharpness varies more between cameras than a blurred image differs from its neighbours, so each image
is held against the median of its own data set.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from scipy import fft

from roaddet.core.labelled import Record
from roaddet.core.resizing import rescale
from roaddet.formats.images import read_image

# Images are measured at no more than this longer side, which is about what a detector sees of them.
MEASURED_SIDE = 512
# In cycles a pixel. Blur empties the fine band first, and the corners of the spectrum hold mostly noise.
_COARSE_BAND, _FINE_BAND, _NOISE_BAND = (0.03, 0.07), (0.12, 0.18), (0.45, 0.71)

_LEAST_SHARPNESS, _LEAST_CONTRAST, _LEAST_SIGNAL_TO_NOISE = 0.15, 0.35, 0.5  # as shares of the median
# Gravel is as grainy as noise, so an image must also have this many times the usual grain.
_MOST_NOISE = 2.5
_WIENER_NOISE_SHARE = 0.01
_CLAHE_CLIP_LIMIT = 4.0


@dataclass(frozen=True)
class Quality:
    sharpness: float  # the power of fine detail over that of coarse detail
    contrast: float  # Michelson's ratio, between the 1st and 99th percentile of brightness
    deviation: float  # of brightness, in grey levels
    noise: float  # its deviation, in grey levels
    signal_to_noise: float  # the ratio of their deviations


@dataclass(frozen=True)
class Restoration:
    blur: float = 0.0  # the sigma of a Gaussian to undo, as a share of the image's longer side
    equalise: bool = False

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        luma, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
        if self.blur:
            luma = _wiener(luma, self.blur * max(luma.shape))
        if self.equalise:
            luma = cv2.createCLAHE(_CLAHE_CLIP_LIMIT, (4, 4)).apply(luma)
        return cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2RGB)


@dataclass(frozen=True)
class Verdict:
    action: Literal["keep", "restore", "drop"]
    faults: tuple[str, ...] = ()
    restoration: Restoration | None = None  # what was tried
    remaining: tuple[str, ...] = ()  # the faults at the retest


def read_for_measuring(record: Record) -> np.ndarray:
    assert record.path is not None
    pixels = read_image(record.path, least_scale=MEASURED_SIDE / max(record.width, record.height))
    return rescale(pixels, min(1, MEASURED_SIDE / max(pixels.shape)))[0]


def measure(pixels: np.ndarray) -> Quality:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel().cumsum() / grey.size
    dark, bright = shares.searchsorted([0.01, 0.99]).tolist()
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    window, bands = _window_and_bands(*grey.shape)
    power = abs(fft.rfft2((grey - np.float32(mean)) * window)).ravel() ** 2
    coarse, fine, noise = (float(power[band].mean()) if len(band) else 0.0 for band in bands)
    noise = max(noise, 1.0)  # under one grey level, it is only rounding
    return Quality(
        sharpness=fine / max(coarse, 1e-6),
        contrast=(bright - dark) / max(bright + dark, 1),
        deviation=deviation,
        noise=math.sqrt(noise),
        signal_to_noise=math.sqrt(max(deviation**2 - noise, 0) / noise),
    )


def typical(qualities: Sequence[Quality]) -> Quality:
    return Quality(*np.median([astuple(quality) for quality in qualities], axis=0).tolist())


def faults_of(quality: Quality, usual: Quality) -> tuple[str, ...]:
    # A dark image has a high Michelson ratio and a washed-out one a fair deviation, so either counts.
    is_washed_out = quality.contrast < _LEAST_CONTRAST * usual.contrast
    is_dark = quality.deviation < _LEAST_CONTRAST * usual.deviation
    found = {
        "blur": quality.sharpness < _LEAST_SHARPNESS * usual.sharpness,
        "contrast": is_washed_out or is_dark,
        "noise": quality.signal_to_noise < _LEAST_SIGNAL_TO_NOISE * usual.signal_to_noise
        and quality.noise > _MOST_NOISE * usual.noise,
    }
    return tuple(fault for fault, is_found in found.items() if is_found)


def judge(record: Record, quality: Quality, usual: Quality) -> Verdict:
    """Keep a good image. Restore a poor one, measure it again, and drop it if it is still poor."""
    faults = faults_of(quality, usual)
    if not faults:
        return Verdict("keep")
    pixels = read_for_measuring(record)
    blur = estimated_blur(quality, usual) / max(pixels.shape) if "blur" in faults else 0.0
    restoration = Restoration(blur, equalise="contrast" in faults)
    remaining = faults_of(measure(restoration(pixels)), usual)
    return Verdict("drop" if remaining else "restore", faults, restoration, remaining)


def estimated_blur(quality: Quality, usual: Quality) -> float:
    """Return the sigma, in pixels, of the Gaussian that takes the usual sharpness down to this image's."""
    loss = math.log(usual.sharpness / max(quality.sharpness, usual.sharpness * 1e-4))
    return math.sqrt(max(loss, 0) / (np.mean(_FINE_BAND) ** 2 - np.mean(_COARSE_BAND) ** 2)) / (2 * math.pi)


def _wiener(grey: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Wiener filter in the cosine transform, which mirrors the image and so rings at no edge."""
    rows, columns = (np.arange(side, dtype=np.float32) / (2 * side) for side in grey.shape)
    blur = np.exp(-2 * (np.pi * sigma) ** 2 * (rows[:, None] ** 2 + columns**2))
    gain = blur * (1 + _WIENER_NOISE_SHARE) / (blur**2 + _WIENER_NOISE_SHARE)
    return fft.idctn(fft.dctn(grey.astype(np.float32)) * gain).round().clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=16)
def _window_and_bands(height: int, width: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a window, under which the power of white noise is its variance, and the frequency bands."""
    window = np.outer(np.hamming(height), np.hamming(width)).astype(np.float32)
    frequency = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)).ravel()
    bands = [
        np.flatnonzero((low <= frequency) & (frequency < high))
        for low, high in (_COARSE_BAND, _FINE_BAND, _NOISE_BAND)
    ]
    return window / np.linalg.norm(window), bands
