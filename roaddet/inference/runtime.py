"""What a predictor needs of a model, whichever library runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from threading import RLock
from typing import Self

import numpy as np

from roaddet.core.metadata import ModelMetadata
from roaddet.core.resources import usable_cores

Outputs = tuple[np.ndarray, ...]

# A server may call one predictor from many threads.
SETTING_UP = RLock()

# Each lane holds a whole pass in memory.
_PIXELS_IN_ALL_LANES = 8 * 512**2


class Runtime(ABC):
    name: str  # as the key `runtime` spells it
    metadata: ModelMetadata
    batch_size = 1  # how many images to give it at once
    lanes = 1  # how many threads should call it at once

    @abstractmethod
    def __call__(self, images: np.ndarray) -> Outputs:
        """(B, H, W, 3) uint8 to a classifier's probabilities (B, classes) alone, or to a detector's
        candidates, best first: boxes (B, K, 4), scores (B, K) and labels (B, K).
        """

    def suited_to(self, passes: int, lanes: int | None = None) -> "Runtime":
        """The same model in the form that is quickest for so many inputs, from at most `lanes` threads."""
        return self


class GraphRuntime(Runtime):
    """An exported graph. One image is quickest on all cores together, and many on a core each."""

    def __init__(self, metadata: ModelMetadata, most_lanes: int | None = None) -> None:
        self.metadata = metadata
        self._most_lanes = most_lanes or max(1, _PIXELS_IN_ALL_LANES // metadata.pixels)
        self._compiled: dict[int, Callable[[np.ndarray], Outputs]] = {}

    @abstractmethod
    def _compile(self, lanes: int) -> Callable[[np.ndarray], Outputs]:
        """A function that `lanes` threads may call at once."""

    def _prepared(self) -> Callable[[np.ndarray], Outputs]:
        with SETTING_UP:
            if self.lanes not in self._compiled:
                run = self._compile(self.lanes)
                # OpenVINO's bindings can deadlock if two threads make the process's first call together.
                run(np.zeros((1, *self.metadata.image_size, 3), np.uint8))
                self._compiled[self.lanes] = run
        return self._compiled[self.lanes]

    def __call__(self, images: np.ndarray) -> Outputs:
        return (self._compiled.get(self.lanes) or self._prepared())(images)

    def suited_to(self, passes: int, lanes: int | None = None) -> Self:
        suited, lanes = copy(self), min(lanes or usable_cores(), self._most_lanes)
        suited.lanes = lanes if passes >= lanes else 1
        suited._prepared()
        return suited
