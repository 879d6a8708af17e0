"""Running a detector with torch."""

from pathlib import Path

import numpy as np
import torch

from roaddet.core.allocator import keep_freed_memory
from roaddet.core.metadata import ModelMetadata
from roaddet.models.detector import Detector
from roaddet.models.devices import choose_device, memory_limit
from roaddet.models.weights import load_detector

# On a CPU, small batches stay in the cache; a GPU needs large ones to be busy.
_PIXELS_PER_BATCH = {"cpu": 2 * 512**2, "cuda": 16 * 512**2}
_GPU_BYTES_PER_PIXEL = 2000


class TorchRuntime:
    """Always float32, so that an image's scores do not depend on the processor's number formats."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.device = detector.device

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> "TorchRuntime":
        chosen = choose_device(device)
        if chosen.type == "cpu":
            keep_freed_memory()
        return cls(load_detector(path).place_on(chosen))

    @property
    def metadata(self) -> ModelMetadata:
        return self.detector.metadata

    @property
    def batch_size(self) -> int:
        height, width = self.metadata.image_size
        pixels = _PIXELS_PER_BATCH[self.device.type]
        if self.device.type == "cuda":
            pixels = min(pixels, int(memory_limit(self.device) / _GPU_BYTES_PER_PIXEL))
        return max(1, pixels // (height * width))

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        boxes, scores, labels = self.detector.decode(self.detector(torch.from_numpy(images).to(self.device)))
        return boxes.cpu().numpy(), scores.cpu().numpy(), labels.cpu().numpy()
