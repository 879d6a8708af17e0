"""The operations of the AutoAugment detection policies (Zoph et al. 2019), without rotation.

Each takes a sample, a `Strength` and a random generator.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from albumentations.augmentations.pixel import functional as pixel

from roaddet.augment.sample import Sample
from roaddet.core import boxes as box_math

GREY = (128, 128, 128)

# The policies give lengths in pixels. They are taken to be meant for RDD's usual 600 px, so that an
# operation does the same to a scene at any resolution.
_REFERENCE_SIDE = 600
_SMOOTHING_KERNEL = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


@dataclass(frozen=True)
class Strength:
    level: float  # the policy's magnitude over 10
    sign: int  # 1 or -1, for the operations that have a direction
    pixel: float  # the length in this image of one pixel of the reference

    @classmethod
    def draw(cls, magnitude: float, image: np.ndarray, rng: np.random.Generator) -> "Strength":
        return cls(magnitude / 10, 1 if rng.random() < 0.5 else -1, max(image.shape[:2]) / _REFERENCE_SIDE)

    def length(self, longest: float) -> int:
        return int(longest * self.level * self.pixel)


Operation = Callable[[Sample, Strength, np.random.Generator], Sample]


def _recolour(change: Callable[[np.ndarray, float], np.ndarray]) -> Operation:
    return lambda sample, strength, _: replace(sample, image=change(sample.image, strength.level))


def _blend(change: Callable[[np.ndarray, float], np.ndarray]) -> Operation:
    """Return an operation that calls `change` with a factor, of which 1 changes nothing."""
    return _recolour(lambda image, level: change(image, 0.1 + 1.8 * level))


def _sharpen(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(image, factor, cv2.filter2D(image, -1, _SMOOTHING_KERNEL), 1 - factor, 0)


def _stretch_contrast(image: np.ndarray, _: float) -> np.ndarray:
    def stretch(channel: np.ndarray) -> np.ndarray:
        low, high, *_ = cv2.minMaxLoc(channel)
        gain = 255 / (high - low) if high > low else None
        return channel if gain is None else cv2.convertScaleAbs(channel, alpha=gain, beta=-low * gain)

    return cv2.merge([stretch(channel) for channel in cv2.split(image)])


def _solarize_add(image: np.ndarray, level: float) -> np.ndarray:
    values = np.arange(256)
    return cv2.LUT(image, np.where(values < 128, values + int(110 * level), values).astype(np.uint8))


def _warp(sample: Sample, matrix: np.ndarray) -> Sample:
    # Boxes count from a pixel's corner, OpenCV from its centre.
    between_centres = np.column_stack([matrix[:, :2], matrix[:, 2] + (matrix[:, :2].sum(axis=1) - 1) / 2])
    image = cv2.warpAffine(sample.image, between_centres, sample.image.shape[1::-1], borderValue=GREY)
    return sample.moved(image, box_math.transform(sample.boxes, matrix))


def _translate(axis: int, longest: float) -> Operation:
    def translate(sample: Sample, strength: Strength, _: np.random.Generator) -> Sample:
        matrix = np.eye(2, 3)
        matrix[axis, 2] = strength.sign * strength.length(longest)
        return _warp(sample, matrix)

    return translate


def _shear(axis: int) -> Operation:
    def shear(sample: Sample, strength: Strength, _: np.random.Generator) -> Sample:
        matrix = np.eye(2, 3)
        matrix[axis, 1 - axis] = strength.sign * 0.3 * strength.level
        return _warp(sample, matrix)

    return shear


def horizontal_flip(sample: Sample) -> Sample:
    matrix = np.array([[-1, 0, sample.image.shape[1]], [0, 1, 0]])
    return Sample(cv2.flip(sample.image, 1), box_math.transform(sample.boxes, matrix), sample.labels)


def _cover(sample: Sample, centre: np.ndarray, half_sides: np.ndarray | int) -> Sample:
    left, top, right, bottom = np.r_[centre - half_sides, centre + half_sides].clip(min=0).astype(int)
    image = sample.image.copy()
    image[top:bottom, left:right] = GREY
    return replace(sample, image=image)


def _cutout(longest: float) -> Operation:
    return lambda sample, strength, rng: _cover(
        sample, rng.integers(sample.image.shape[1::-1]), strength.length(longest)
    )


def _cutout_from_a_box(sample: Sample, strength: Strength, rng: np.random.Generator) -> Sample:
    if not len(sample.boxes):
        return sample
    box = sample.boxes[rng.integers(len(sample.boxes))]
    return _cover(sample, rng.uniform(box[:2], box[2:]), 0.75 * strength.level * (box[2:] - box[:2]) / 2)


WHOLE_IMAGE: dict[str, Operation] = {
    "AutoContrast": _recolour(_stretch_contrast),
    "Equalize": _recolour(lambda image, _: pixel.equalize(image)),
    # At least one bit: the published magnitude 2 keeps none, which is a black image with labels.
    "Posterize": _recolour(lambda image, level: pixel.posterize(image, max(1, int(4 * level)))),
    "Solarize": _recolour(lambda image, level: pixel.solarize(image, (int(256 * level) - 0.5) / 255)),
    "SolarizeAdd": _recolour(_solarize_add),
    "Color": _blend(pixel.adjust_saturation_torchvision),
    "Contrast": _blend(pixel.adjust_contrast_torchvision),
    "Brightness": _blend(pixel.adjust_brightness_torchvision),
    "Sharpness": _blend(_sharpen),
    "Cutout": _cutout(100),
    "BBox_Cutout": _cutout_from_a_box,
    "TranslateX_BBox": _translate(0, 250),
    "TranslateY_BBox": _translate(1, 250),
    "ShearX_BBox": _shear(0),
    "ShearY_BBox": _shear(1),
}

# Published as edits to the inside of each box. See `Policy` for where they apply.
BOX_ONLY: dict[str, Operation] = {
    "Equalize_Only_BBoxes": WHOLE_IMAGE["Equalize"],
    "Flip_Only_BBoxes": lambda sample, *_: horizontal_flip(sample),
    "Cutout_Only_BBoxes": _cutout(50),
    "TranslateX_Only_BBoxes": _translate(0, 120),
    "TranslateY_Only_BBoxes": _translate(1, 120),
    "ShearX_Only_BBoxes": _shear(0),
    "ShearY_Only_BBoxes": _shear(1),
}
