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

# Each stream holds a whole pass in memory.
_PIXELS_IN_ALL_STREAMS = 8 * 512**2


class Runtime(ABC):
    name: str  # as the key `runtime` spells it
    metadata: ModelMetadata
    is_on_gpu = False
    batch_size = 1  # how many images to give it at once
    streams = 1  # how many threads should call it at once

    @abstractmethod
    def __call__(self, images: np.ndarray) -> Outputs:
        """Run the model on (B, H, W, 3) uint8 pixels.

        A classifier returns probabilities (B, classes). A detector returns its candidates, best first:
        boxes (B, K, 4), scores (B, K) and labels (B, K).
        """

    def suited_to(self, passes: int, streams: int | None = None) -> "Runtime":
        """Return this runtime set up for so many inputs: with up to `streams` streams, or a CUDA graph."""
        return self


class GraphRuntime(Runtime):
    """An exported graph. One image is quickest on all cores together, and many on a core each."""

    def __init__(self, metadata: ModelMetadata, max_streams: int | None = None) -> None:
        self.metadata = metadata
        self._max_streams = max_streams or max(1, _PIXELS_IN_ALL_STREAMS // metadata.pixels)
        self._compiled: dict[int, Callable[[np.ndarray], Outputs]] = {}

    @abstractmethod
    def _compile(self, streams: int) -> Callable[[np.ndarray], Outputs]:
        """Return a function that `streams` threads may call at once."""

    def _prepared(self) -> Callable[[np.ndarray], Outputs]:
        with SETTING_UP:
            if self.streams not in self._compiled:
                run = self._compile(self.streams)
                # OpenVINO's bindings can deadlock if two threads make the process's first call together.
                run(np.zeros((1, *self.metadata.image_size, 3), np.uint8))
                self._compiled[self.streams] = run
        return self._compiled[self.streams]

    def __call__(self, images: np.ndarray) -> Outputs:
        return (self._compiled.get(self.streams) or self._prepared())(images)

    def suited_to(self, passes: int, streams: int | None = None) -> Self:
        suited, streams = copy(self), min(streams or usable_cores(), self._max_streams)
        suited.streams = streams if passes >= streams else 1
        suited._prepared()
        return suited
