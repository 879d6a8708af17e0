"""Replaying a network's forward and backward passes as two CUDA graphs.

A network launches thousands of kernels, many of which finish before Python has issued the next.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from roaddet.models.contract import RawOutputs
from roaddet.models.norms import statistics_held
from roaddet.training.precision import autocast

_WARM_UP_PASSES = 2


def replay_as_graphs(model: nn.Module, dtype: torch.dtype) -> None:
    """Capture `model` on its next call. Each later input has that shape, and is followed by a backward pass.

    No other thread may use the GPU during the capture, so it comes before a loader starts pinning memory.
    """
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    plain_forward, graphed = model.forward, None

    def forward(images: Tensor) -> RawOutputs:
        nonlocal graphed
        if graphed is None:
            model.forward = plain_forward
            graphed = _capture(model, parameters, images, dtype)
            model.forward = forward
        _copy_gradients(list(parameters.values()))
        return graphed(images, *parameters.values())

    model.forward = forward


def _capture(
    model: nn.Module, parameters: dict[str, nn.Parameter], images: Tensor, dtype: torch.dtype
) -> Callable[..., Any]:
    def network(images: Tensor, *values: Tensor) -> RawOutputs:
        with autocast(images.device, dtype):
            return torch.func.functional_call(model, dict(zip(parameters, values, strict=True)), images)

    # Views of the same memory: DDP has tied the parameters themselves to a stream that is not captured.
    aliases = [nn.Parameter(each.detach()) for each in parameters.values()]
    with statistics_held(model), torch.autocast("cuda", enabled=False):
        return torch.cuda.make_graphed_callables(network, (images.clone(), *aliases), _WARM_UP_PASSES)


def _copy_gradients(parameters: list[nn.Parameter]) -> None:
    """Autograd adopts the graph's buffers as `.grad`, and the next micro-batch would overwrite them."""
    if parameters[0].grad is not None:
        copies = torch._foreach_mul([each.grad for each in parameters], 1)  # type: ignore[misc]
        for parameter, copy in zip(parameters, copies, strict=True):
            parameter.grad = copy
