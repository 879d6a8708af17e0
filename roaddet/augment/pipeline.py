"""Augmenting an image of any size into a detector's training input."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, product

import cv2
import numpy as np

from roaddet.augment.operations import horizontal_flip
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.resizing import fit_scale, letterbox, rescale

_MOSAIC_CENTRE = 0.25, 0.75  # as a share of each side


@dataclass(frozen=True)
class Augmentation:
    """Applies the policy, a flip, a random scale with a random crop or padding, and lighting jitter."""

    image_size: tuple[int, int]  # height, width
    padding_colour: tuple[int, ...]
    policy: Policy
    flip: float  # a probability
    scale: tuple[float, float]  # relative to the size that just fits the input
    lighting: float = 0.0  # the largest change of contrast and of brightness, as a share
    mosaic: float = 0.0  # the probability that four images share the input

    def __call__(self, sample: Sample, rng: np.random.Generator, others: Iterable[Sample] = ()) -> Sample:
        """Return the augmented sample. A mosaic takes three images from `others`."""
        if not self.mosaic or rng.random() >= self.mosaic:
            return self._crop(sample, self.image_size, rng)
        canvas, boxes, labels = np.empty((*self.image_size, 3), np.uint8), [], []
        cuts = [round(side * rng.uniform(*_MOSAIC_CENTRE)) for side in self.image_size]
        spans = [((0, cut), (cut, side)) for cut, side in zip(cuts, self.image_size, strict=True)]
        sources = chain([sample], others)
        for ((top, bottom), (left, right)), source in zip(product(*spans), sources, strict=False):
            crop = self._crop(source, (bottom - top, right - left), rng)
            canvas[top:bottom, left:right] = crop.image
            boxes.append(crop.boxes + np.array([left, top, left, top]))
            labels.append(crop.labels)
        return Sample(canvas, np.concatenate(boxes), np.concatenate(labels))

    def _crop(self, sample: Sample, size: tuple[int, int], rng: np.random.Generator) -> Sample:
        """Return an augmented crop of `size`. The image's scale does not depend on that size."""
        sample = self.policy(sample, rng)
        if rng.random() < self.flip:
            sample = horizontal_flip(sample)
        height, width = sample.image.shape[:2]
        image, factors = rescale(
            sample.image, rng.uniform(*self.scale) * fit_scale(width, height, self.image_size), quickly=True
        )
        spare = np.subtract(size, image.shape[:2])  # negative where the image overhangs
        top, left = rng.integers(np.minimum(spare, 0), np.maximum(spare, 0), endpoint=True).tolist()
        canvas = letterbox(image, size, self.padding_colour, left, top)
        crop = sample.moved(canvas, sample.boxes * factors + (left, top, left, top))
        return replace(crop, image=jitter_lighting(canvas, self.lighting, rng))


def jitter_lighting(image: np.ndarray, lighting: float, rng: np.random.Generator) -> np.ndarray:
    if not lighting:
        return image
    contrast, brightness = 1 + rng.uniform(-lighting, lighting, 2)
    return cv2.addWeighted(image, contrast, image, 0, 128 * (brightness - contrast))
