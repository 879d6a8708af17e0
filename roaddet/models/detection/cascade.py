"""A cascade of boosted trees on local binary patterns, over sliding windows, for each class.

A window's features are the shares of each pattern in its 3 x 3 parts. Lengths are in cells of 4 pixels.
"""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata
from roaddet.models.classification.trees import ResizableBuffers, Trees
from roaddet.models.contract import Model, RawOutputs
from roaddet.models.detection.dense_detector import CANDIDATE_COUNT

CELL = 4
PARTS = 3
_RADII = 1, 3
_PATTERNS = 59  # the uniform ones of eight neighbours, and one for the rest
_BINS = len(_RADII) * _PATTERNS
FEATURE_COUNT = PARTS**2 * _BINS
_STEPS_PER_SIDE = 5


def pattern_codes(image: np.ndarray) -> np.ndarray:
    """Return (radii, H, W) uint8 LBP bins. Blurring first keeps asphalt's grain out of wide patterns."""
    from skimage.feature import local_binary_pattern

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    codes = [local_binary_pattern(cv2.GaussianBlur(grey, (0, 0), r / 2), 8, r, "nri_uniform") for r in _RADII]
    return np.stack([each + index * _PATTERNS for index, each in enumerate(codes)]).astype(np.uint8)


def integral_histogram(codes: np.ndarray) -> Tensor:
    """Return (rows + 1, columns + 1, bins): the counts above and left of each cell's corner."""
    rows, columns = (np.arange(side) // CELL + 1 for side in codes.shape[1:])
    shape = rows[-1] + 1, columns[-1] + 1, _BINS
    slots = (rows[:, None] * shape[1] + columns) * _BINS + codes
    counts = torch.from_numpy(np.bincount(slots.ravel(), minlength=np.prod(shape)).reshape(shape))
    return counts.cumsum(0, dtype=torch.float32).cumsum(1)


def window_features(integral: Tensor, windows: Tensor, features: Tensor) -> Tensor:
    """Return (windows, features), for windows as xyxy in cells."""
    # Windows run along the last axis, so that picking for a feature copies whole rows.
    starts, ends = windows.T[:2, None], windows.T[2:, None]
    xs, ys = starts + (ends - starts) * torch.arange(PARTS + 1)[:, None] // PARTS
    corners = ((ys[:, None] * integral.shape[1] + xs) * _BINS).flatten(0, 1)
    parts, bins = features // _BINS, features[:, None] % _BINS

    def at_corner(down: int, right: int) -> Tensor:
        corner = (parts // PARTS + down) * (PARTS + 1) + parts % PARTS + right
        return integral.take(corners.index_select(0, corner).add_(bins))

    counts = at_corner(1, 1).sub_(at_corner(1, 0)).add_(at_corner(0, 0)).sub_(at_corner(0, 1))
    pixels = CELL**2 * (ys.diff(dim=0)[:, None] * xs.diff(dim=0)).flatten(0, 1).float()
    return counts.div_(pixels.index_select(0, parts)).T


def sliding_windows(shapes: np.ndarray, image_size: tuple[int, int]) -> Tensor:
    """Return (N, 4): every position of each (width, height), in steps of a fifth of that side."""
    windows = []
    for shape in shapes:
        spans = zip(shape, np.array(image_size[::-1]) // CELL - shape, strict=True)
        starts = [
            np.linspace(0, room, 1 + room // max(1, side // _STEPS_PER_SIDE)).round() for side, room in spans
        ]
        corners = np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2)
        windows.append(np.hstack([corners, corners + shape]))
    return torch.from_numpy(np.concatenate(windows)).long()


class Stage(ResizableBuffers):
    features: Tensor  # the few that its trees ask for
    least_margin: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trees = Trees()
        self.register_buffer("features", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("least_margin", torch.zeros(()))

    def forward(self, integral: Tensor, windows: Tensor) -> Tensor:
        return self.trees(window_features(integral, windows, self.features))[:, 1]


class ClassCascade(ResizableBuffers):
    windows: Tensor

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Stage() for _ in range(stages))
        self.register_buffer("windows", torch.zeros(0, 4, dtype=torch.int64))

    def forward(self, integral: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the windows that pass every stage, and their mean margins."""
        total = torch.zeros(len(windows))
        for stage in self.stages:
            margins = stage(integral, windows)
            passes = margins >= stage.least_margin
            windows, total = windows[passes], (total + margins)[passes]
        return windows, total / max(1, len(self.stages))


class Cascade(Model):
    """A detector made of one cascade for each class. It runs on the CPU alone."""

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__(metadata)
        self.by_class = nn.ModuleList(map(ClassCascade, metadata.stages))

    def place_on(self, device: torch.device) -> "Cascade":
        return self

    def forward(self, images: Tensor) -> RawOutputs:
        rows = torch.zeros(len(images), CANDIDATE_COUNT, 6)
        for own, image in zip(rows, images.numpy(), strict=True):
            found = torch.cat(list(self._survivors(integral_histogram(pattern_codes(image)))))
            best = found[found[:, 4].argsort(descending=True, stable=True)[:CANDIDATE_COUNT]]
            own[: len(best)] = best
        return (rows,)

    def decode(self, outputs: RawOutputs) -> RawOutputs:
        return outputs[0][..., :4], outputs[0][..., 4], outputs[0][..., 5].long()

    def _survivors(self, integral: Tensor) -> Iterator[Tensor]:
        for label, cascade in enumerate(self.by_class):
            windows, margins = cascade(integral, cascade.windows)
            yield torch.column_stack([windows * CELL, margins.sigmoid(), torch.full_like(margins, label)])
