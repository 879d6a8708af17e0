"""Replaying a network's forward and backward passes as two CUDA graphs.

A network launches thousands of kernels, many of which finish before Python has issued the next.
"""

from typing import Any

import torch
from torch import Tensor, nn

from roaddet.engine.performance.precision import autocast
from roaddet.models.contract import RawOutputs
from roaddet.models.layers.norms import statistics_held

_WARM_UP_PASSES = 2


def capture_cuda_graphs(model: nn.Module, dtype: torch.dtype) -> None:
    """Capture `model` on its next call. Each later input has that shape, and is followed by a backward pass.

    No other thread may use the GPU during the capture, so it comes before a loader starts pinning memory.
    """
    model.forward = _GraphedForward(model, dtype).replay


class _GraphedForward(nn.Module):
    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self._plain_forward, self._dtype = model, model.forward, dtype
        self._trained = {name: each for name, each in self.named_parameters() if each.requires_grad}
        self._graphed: Any = None

    def forward(self, images: Tensor) -> RawOutputs:
        with autocast(images.device, self._dtype):
            return self._plain_forward(images)

    def replay(self, images: Tensor) -> RawOutputs:
        parameters = list(self._trained.values())
        self._graphed = self._graphed or self._capture(images)
        _copy_gradients(parameters)
        return self._graphed(images, *parameters)

    def _capture(self, images: Tensor) -> Any:
        def network(images: Tensor, *values: Tensor) -> RawOutputs:
            return torch.func.functional_call(self, dict(zip(self._trained, values, strict=True)), images)

        # Views of the same memory: DDP has tied the parameters themselves to a stream that is not captured.
        aliases = [nn.Parameter(each.detach()) for each in self._trained.values()]
        with statistics_held(self.model), torch.autocast("cuda", enabled=False):
            return torch.cuda.make_graphed_callables(network, (images.clone(), *aliases), _WARM_UP_PASSES)


def _copy_gradients(parameters: list[nn.Parameter]) -> None:
    """Copy the gradients out of the graph's buffers, which the next micro-batch would overwrite."""
    if parameters[0].grad is not None:
        copies = torch._foreach_mul([each.grad for each in parameters], 1)  # type: ignore[misc]
        for parameter, copy in zip(parameters, copies, strict=True):
            parameter.grad = copy
