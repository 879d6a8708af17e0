"""Replaying a prediction pass as a CUDA graph.

Launching hundreds of kernels from Python takes the GIL for each, which the threads that decode images hold.
"""

from collections.abc import Callable
from threading import Lock

import torch
from torch import Tensor

Pass = Callable[[Tensor], tuple[Tensor, ...]]


class GraphedPass:
    """Runs `function` on batches no longer than `example`, for any number of threads."""

    def __init__(self, function: Pass, example: Tensor) -> None:
        self._images, self._graph, self._lock = example, torch.cuda.CUDAGraph(), Lock()
        function(example)  # loading kernels cannot be captured
        stream = torch.cuda.Stream(example.device)
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._outputs = function(example)

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        with self._lock:
            self._images[: len(images)].copy_(images, non_blocking=True)
            self._graph.replay()
            return tuple(output[: len(images)].clone() for output in self._outputs)
