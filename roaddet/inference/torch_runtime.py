"""Running a model with torch."""

from pathlib import Path

import numpy as np
import torch

from roaddet.core.allocator import keep_freed_memory
from roaddet.inference.runtime import Outputs, Runtime
from roaddet.models.contract import Model
from roaddet.models.devices import choose_device, memory_limit
from roaddet.models.weights import load_model

# On a CPU, small batches stay in the cache; a GPU needs large ones to be busy.
_PIXELS_PER_BATCH = {"cpu": 2 * 512**2, "cuda": 16 * 512**2}
_GPU_BYTES_PER_PIXEL = 2000


class TorchRuntime(Runtime):
    """With `half`, a GPU runs the network in 16 bits."""

    name = "torch"

    def __init__(self, model: Model, half: bool = False) -> None:
        self.model, self.metadata = model, model.metadata
        self._half = half and model.device.type == "cuda"
        pixels = _PIXELS_PER_BATCH[model.device.type]
        if model.device.type == "cuda":
            pixels = min(pixels, int(memory_limit(model.device) / _GPU_BYTES_PER_PIXEL))
        self.batch_size = max(1, pixels // self.metadata.pixels)

    @classmethod
    def load(cls, path: Path, device: str = "auto", half: bool = False) -> "TorchRuntime":
        chosen = choose_device(device)
        if chosen.type == "cpu":
            keep_freed_memory()
        return cls(load_model(path).place_on(chosen), half)

    @property
    def voters(self) -> list["TorchRuntime"]:
        """Of a vote, which does not run itself."""
        return [TorchRuntime(voter, self._half) for voter in self.model.voters]  # type: ignore[union-attr]

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> Outputs:
        with torch.autocast(self.model.device.type, torch.float16, enabled=self._half):
            outputs = self.model(torch.from_numpy(images).to(self.model.device))
        return tuple(output.cpu().numpy() for output in self.model.decode(outputs))
