"""Replaying a network's forward and backward passes as two CUDA graphs.

A small network launches thousands of kernels that each finish before Python has issued the next.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from roaddet.models.contract import RawOutputs
from roaddet.models.norms import statistics_held

_WARM_UP_PASSES = 2


def replay_as_graphs(model: nn.Module) -> None:
    """`model` takes one tensor, and each forward pass is followed by its backward pass and an update.

    The backward pass replaces the gradients, so they cannot be accumulated.
    """
    model.forward = _Replayer(model)


class _Replayer:
    """Keeps the recording for the latest input shape alone: each holds a whole batch's activations."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._forward = model.forward
        self._recording: _Recording | None = None

    def __call__(self, images: Tensor) -> RawOutputs:
        if self._recording is None or self._recording.images.shape != images.shape:
            self._recording = None
            self._recording = _Recording(self._model, self._forward, images)
        self._recording.images.copy_(images)
        return _Replay.apply(self._recording, self._recording.parameters[0])


class _Recording:
    def __init__(self, model: nn.Module, forward: Callable[[Tensor], RawOutputs], images: Tensor) -> None:
        self.images = images.clone()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.forward_graph, self.backward_graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Kernels are chosen and compiled in the first passes, which must leave no trace in the run.
        with statistics_held(model), torch.random.fork_rng([images.device]), torch.cuda.stream(stream):
            for _ in range(_WARM_UP_PASSES):
                outputs = forward(self.images)
                _backward(outputs, [torch.zeros_like(output) for output in outputs])
                model.zero_grad()
        # "thread_local" lets the loader's thread go on pinning memory meanwhile.
        capture = partial(torch.cuda.graph, stream=stream, capture_error_mode="thread_local")
        with capture(self.forward_graph):
            outputs = forward(self.images)
        self.output_gradients = [torch.zeros_like(output) for output in outputs]
        with capture(self.backward_graph, pool=self.forward_graph.pool()):
            _backward(outputs, self.output_gradients)
        self.outputs = [output.detach() for output in outputs]
        self.gradients = [parameter.grad for parameter in self.parameters]
        model.zero_grad()


def _backward(outputs: RawOutputs, gradients: list[Tensor]) -> None:
    with torch.autocast("cuda", enabled=False):  # recording happens inside the caller's forward pass
        torch.autograd.backward(outputs, gradients)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, _parameter: Tensor) -> RawOutputs:
        """The parameter is only there to make autograd call `backward`."""
        ctx.recording = recording
        recording.forward_graph.replay()
        return tuple(output.detach() for output in recording.outputs)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[None, None]:
        recording = ctx.recording
        torch._foreach_copy_(recording.output_gradients, output_gradients)
        recording.backward_graph.replay()
        for parameter, gradient in zip(recording.parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return None, None
