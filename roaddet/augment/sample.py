"""An image and its boxes on their way through augmentation."""

from dataclasses import dataclass

import numpy as np

from roaddet.core import boxes as box_math

# A box cut down below either of these no longer shows its damage.
_SMALLEST_VISIBLE_SHARE = 0.15
_SMALLEST_CUT_SIDE = 2.0


@dataclass(frozen=True)
class Sample:
    image: np.ndarray  # (H, W, 3) uint8; operations never write to it
    boxes: np.ndarray  # (N, 4) xyxy
    labels: np.ndarray  # (N,)

    def moved(self, image: np.ndarray, boxes: np.ndarray) -> "Sample":
        """Return the sample after a geometric change, with `boxes` clipped to `image` or dropped."""
        visible = box_math.clip(boxes, image.shape[1], image.shape[0])
        whole_sides = box_math.sides(boxes)
        kept = (box_math.sides(visible) >= np.minimum(_SMALLEST_CUT_SIDE, whole_sides)).all(axis=1)
        kept &= box_math.areas(visible) > _SMALLEST_VISIBLE_SHARE * box_math.areas(boxes)
        return Sample(image, visible[kept], self.labels[kept])
