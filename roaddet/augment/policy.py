"""A policy: a table of operations, of which each image gets one row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from roaddet.augment.operations import BOX_ONLY, WHOLE_IMAGE, Operation, Strength
from roaddet.augment.sample import Sample
from roaddet.core.errors import UserError, did_you_mean

Step = tuple[str, float, float]  # operation, probability, magnitude from 0 to 10

_OPERATIONS = WHOLE_IMAGE | BOX_ONLY


class Policy:
    """Draws a row uniformly and runs its steps in order, each with its own probability.

    `box_only` says where the `_Only_BBoxes` operations apply: to the whole `image`, with boxes following,
    as in the road-damage paper; or, as first published, inside the `boxes` at a third of the probability.
    """

    def __init__(self, rows: Sequence[Sequence[Step]], box_only: Literal["image", "boxes"] = "image") -> None:
        for name, _, _ in (step for row in rows for step in row):
            if name.startswith("Rotate"):
                raise UserError(f"augment.policy: {name} is not offered, since it can turn D00 into D10.")
            if name not in _OPERATIONS:
                raise UserError(
                    f"augment.policy: there is no operation {name}.{did_you_mean(name, _OPERATIONS)}"
                )
        self.rows = rows
        self.box_only = box_only

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        if not self.rows:
            return sample
        for name, probability, magnitude in self.rows[int(rng.integers(len(self.rows)))]:
            strength = Strength.draw(magnitude, sample.image, rng)
            if name in BOX_ONLY and self.box_only == "boxes":
                sample = _inside_boxes(BOX_ONLY[name], probability / 3, sample, strength, rng)
            elif rng.random() < probability:
                sample = _OPERATIONS[name](sample, strength, rng)
        return sample


def _inside_boxes(
    operation: Operation, probability: float, sample: Sample, strength: Strength, rng: np.random.Generator
) -> Sample:
    image = sample.image.copy()
    for left, top, right, bottom in rng.permutation(sample.boxes).round().astype(int):
        inside = image[top:bottom, left:right]
        if rng.random() < probability and inside.size:
            patch = Sample(inside.copy(), sample.boxes[:0], sample.labels[:0])
            inside[:] = operation(patch, strength, rng).image
    return replace(sample, image=image)
