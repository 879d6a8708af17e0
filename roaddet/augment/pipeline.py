"""Augmenting an image of any size into a detector's training input."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, product

import cv2
import numpy as np

from roaddet.augment.operations import horizontal_flip
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.framing import ALL_ROWS, Framing, Rows
from roaddet.core.resizing import letterbox, rescale

_MOSAIC_CENTRE = 0.25, 0.75  # as a share of each side
# An unknown viewpoint is searched in all rows, so the model must know sky and bonnet as background.
_SHARE_OFF_THE_ROAD = 0.08
_SHARE_OF_STRIPS = 0.75  # of an image that prediction takes both whole and in strips


@dataclass(frozen=True)
class Augmentation:
    """Applies the policy, a flip, a random scale with a random crop or padding, and lighting jitter."""

    framing: Framing
    padding_colour: tuple[int, ...]
    policy: Policy
    flip: float  # a probability
    scale: tuple[float, float]  # relative to the size that just fits the input
    lighting: float = 0.0  # the largest change of contrast and of brightness, as a share
    mosaic: float = 0.0  # the probability that four images share the input

    def __call__(self, sample: Sample, rng: np.random.Generator, others: Iterable[Sample] = ()) -> Sample:
        """Return the augmented sample. A mosaic takes three images from `others`."""
        size = self.framing.image_size
        if not self.mosaic or rng.random() >= self.mosaic:
            return self._crop(sample, size, rng)
        canvas, boxes, labels = np.empty((*size, 3), np.uint8), [], []
        cuts = [round(side * rng.uniform(*_MOSAIC_CENTRE)) for side in size]
        spans = [((0, cut), (cut, side)) for cut, side in zip(cuts, size, strict=True)]
        sources = chain([sample], others)
        for ((top, bottom), (left, right)), source in zip(product(*spans), sources, strict=False):
            crop = self._crop(source, (bottom - top, right - left), rng)
            canvas[top:bottom, left:right] = crop.image
            boxes.append(crop.boxes + np.array([left, top, left, top]))
            labels.append(crop.labels)
        return Sample(canvas, np.concatenate(boxes), np.concatenate(labels))

    def _crop(self, sample: Sample, size: tuple[int, int], rng: np.random.Generator) -> Sample:
        """Return an augmented crop of `size`. The image's scale does not depend on that size."""
        rows = self.framing.road_rows(sample.image)
        sample = self.policy(sample, rng)
        if rng.random() < self.flip:
            sample = horizontal_flip(sample)
        scale = self._scale(sample.image, rows, rng)
        image, factors = rescale(sample.image, rng.uniform(*self.scale) * scale, quickly=True)
        if rows != ALL_ROWS and rng.random() < _SHARE_OFF_THE_ROAD:
            rows = ALL_ROWS
        # The road lies anywhere inside the crop, or the crop anywhere inside the road.
        start = np.array([-round(rows[0] * len(image)), 0])
        end = np.subtract(size, (round(rows[1] * len(image)), image.shape[1]))
        top, left = rng.integers(np.minimum(start, end), np.maximum(start, end), endpoint=True).tolist()
        canvas = letterbox(image, size, self.padding_colour, left, top)
        crop = sample.moved(canvas, sample.boxes * factors + (left, top, left, top))
        return replace(crop, image=jitter_lighting(canvas, self.lighting, rng))

    def _scale(self, image: np.ndarray, rows: Rows, rng: np.random.Generator) -> float:
        """Return one of the scales at which prediction would take this image."""
        height, width = image.shape[:2]
        of_strips = self.framing.strip_scale(width, height, rows)
        if of_strips and rng.random() < _SHARE_OF_STRIPS:
            return of_strips
        return self.framing.scale(width, height, rows)


def jitter_lighting(image: np.ndarray, lighting: float, rng: np.random.Generator) -> np.ndarray:
    if not lighting:
        return image
    contrast, brightness = 1 + rng.uniform(-lighting, lighting, 2)
    return cv2.addWeighted(image, contrast, image, 0, 128 * (brightness - contrast))
