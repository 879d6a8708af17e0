"""Running a model with torch."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from roaddet.core.task_table import task_spec
from roaddet.inference.runtimes.base import SETTING_UP, Outputs, Runtime
from roaddet.inference.runtimes.cuda_graph import GraphedPass
from roaddet.models.contract import Model, Trainable
from roaddet.models.devices import choose_device, memory_limit
from roaddet.models.weights import load_model

# On a CPU, small batches stay in the cache; a GPU needs large ones to be busy.
_CPU_PIXELS_PER_BATCH, _GPU_PIXELS_PER_BATCH = 2 * 512**2, 16 * 512**2
_GPU_BYTES_PER_PIXEL = 2000
_BATCHES_TO_REPAY_A_GRAPH = 8
# While the GPU runs one batch, other threads stack the next and filter the boxes of the last.
_GRAPH_STREAMS = 3


class TorchRuntime(Runtime):
    """Runs the network in `dtype`, on `batch_size` images at once or on as many as suit its device."""

    name = "torch"

    def __init__(self, model: Model, dtype: torch.dtype = torch.float32, batch_size: int = 0) -> None:
        self.model, self.metadata = model, model.metadata
        self._dtype, self.is_on_gpu = dtype, model.device.type != "cpu"
        pixels = _CPU_PIXELS_PER_BATCH
        if self.is_on_gpu:
            pixels = min(_GPU_PIXELS_PER_BATCH, int(memory_limit(model.device) / _GPU_BYTES_PER_PIXEL))
        self.batch_size = batch_size or max(1, pixels // self.metadata.pixels)

    @staticmethod
    def load(path: Path, device: str = "auto", half: bool = False) -> "TorchRuntime":
        """Load a weights file. With `half`, a GPU runs the network in 16 bits."""
        chosen = choose_device(device)
        model = load_model(path).place_on(chosen)
        can_replay = (
            chosen.type == "cuda"
            and isinstance(model, Trainable)
            and task_spec(model.metadata.task).finds_boxes
        )
        dtype = torch.float16 if half and chosen.type != "cpu" else torch.float32
        return (_GraphedInLongJobs if can_replay else TorchRuntime)(model, dtype)

    @property
    def voters(self) -> list["TorchRuntime"]:
        """The members of a vote, which does not run itself."""
        return [TorchRuntime(voter, self._dtype) for voter in self.model.voters]  # type: ignore[union-attr]

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> Outputs:
        return tuple(output.cpu().numpy() for output in self._run(torch.from_numpy(images)))

    def _run(self, images: Tensor) -> tuple[Tensor, ...]:
        device, is_mixed = self.model.device, self._dtype != torch.float32
        with torch.autocast(device.type, self._dtype if is_mixed else None, is_mixed, cache_enabled=False):
            outputs = self.model(images.to(device))
        return self.model.decode(outputs)


class _GraphedInLongJobs(TorchRuntime):
    """Captures a CUDA graph once a job is long, since a graph holds a batch's memory for good."""

    _graphed: "_Graphed | None" = None

    def suited_to(self, passes: int, streams: int | None = None) -> Runtime:
        if passes < _BATCHES_TO_REPAY_A_GRAPH * self.batch_size:
            return self
        with SETTING_UP:
            self._graphed = self._graphed or _Graphed(self.model, self._dtype)
        return self._graphed


class _Graphed(TorchRuntime):
    streams = _GRAPH_STREAMS

    @torch.inference_mode()
    def __init__(self, model: Model, dtype: torch.dtype) -> None:
        super().__init__(model, dtype)
        shape = self.batch_size, *self.metadata.image_size, 3
        self._replay = GraphedPass(super()._run, torch.zeros(shape, dtype=torch.uint8, device=model.device))

    def _run(self, images: Tensor) -> tuple[Tensor, ...]:
        return self._replay(images.pin_memory())
