"""What the predictor needs of a model, whichever library runs it."""

from typing import Protocol

import numpy as np

from roaddet.core.metadata import ModelMetadata


class Runtime(Protocol):
    @property
    def metadata(self) -> ModelMetadata: ...

    @property
    def batch_size(self) -> int:
        """How many images to give it at once."""

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(B, H, W, 3) uint8 to candidates, best first: boxes (B, K, 4), scores (B, K), labels (B, K)."""
