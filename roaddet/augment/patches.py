"""Augmenting a patch of any shape into a classifier's training input."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from roaddet.augment.pipeline import jitter_lighting
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.resizing import stretch

_DIRECTION = re.compile(r"d[01][01]|longit|transver|lateral|horizont|vertic|along|across", re.IGNORECASE)
_NO_DAMAGE = re.compile(
    r"neg|no([^a-z]|$|n|t[^a-z]|rmal|crack|damage)|un(cr|dam)|intact|good|background", re.IGNORECASE
)


def directional_classes(classes: Sequence[str]) -> list[str]:
    return list(filter(_DIRECTION.search, classes))


def evidently_lack_direction(classes: Sequence[str]) -> bool:
    """Whether the classes are damaged and undamaged. Any other class may have a direction."""
    return len(classes) == 2 and any(map(_NO_DAMAGE.match, classes)) and not directional_classes(classes)


@dataclass(frozen=True)
class PatchAugmentation:
    """Applies the policy, a flip, quarter turns, a zoom with a shift, and lighting jitter."""

    image_size: tuple[int, int]  # height, width
    policy: Policy
    flip: float  # a probability
    quarter_turns: bool
    scale: tuple[float, float]
    lighting: float = 0.0

    def __call__(self, sample: Sample, rng: np.random.Generator, others: Iterable[Sample] = ()) -> Sample:
        image = self.policy(Sample(sample.image, sample.boxes[:0], sample.labels[:0]), rng).image
        if rng.random() < self.flip:
            image = cv2.flip(image, 1)
        if self.quarter_turns and (turns := rng.integers(4)):
            image = cv2.rotate(image, int(turns) - 1)
        size = np.maximum(1, np.multiply(self.image_size, rng.uniform(*self.scale, 2)).round().astype(int))
        spare = self.image_size - size
        top, left = rng.integers(np.minimum(spare, 0), np.maximum(spare, 0), endpoint=True)
        # Mirrored borders, as a flat one would draw a line like a crack's.
        image = cv2.warpAffine(
            stretch(image, (size[0], size[1]), quickly=True),
            np.array([[1.0, 0, left], [0, 1, top]]),
            self.image_size[::-1],
            flags=cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REFLECT,
        )
        whole = np.array([[0.0, 0.0, self.image_size[1] - 1, self.image_size[0] - 1]])
        return Sample(jitter_lighting(image, self.lighting, rng), whole, sample.labels)
