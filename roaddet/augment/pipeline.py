"""From a picture of any size to a training input."""

from dataclasses import dataclass

import numpy as np

from roaddet.augment.operations import mirror
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.resizing import fit_scale, place, rescale


@dataclass(frozen=True)
class Augmentation:
    """The policy, a left-right flip, then a random scale with a random crop or placement."""

    image_size: tuple[int, int]  # height, width
    padding_colour: tuple[int, ...]
    policy: Policy
    flip: float  # a probability
    scale: tuple[float, float]  # relative to the size that just fits the input

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        sample = self.policy(sample, rng)
        if rng.random() < self.flip:
            sample = mirror(sample)
        height, width = sample.image.shape[:2]
        image, factors = rescale(
            sample.image, rng.uniform(*self.scale) * fit_scale(width, height, self.image_size)
        )
        spare = np.subtract(self.image_size, image.shape[:2])  # negative where the picture overhangs
        top, left = rng.integers(np.minimum(spare, 0), np.maximum(spare, 0), endpoint=True).tolist()
        canvas = place(image, self.image_size, self.padding_colour, left, top)
        return sample.moved(canvas, sample.boxes * factors + (left, top, left, top))
