"""Gradient checkpointing: keeping only a segment's input, and running it again in the backward pass."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from roaddet.models.norms import statistics_held


def recompute_in_backward(segment: nn.Module) -> None:
    """`segment` takes a tensor or a list of them. Its parameters keep their names."""
    segment.forward = partial(_forward, segment, segment.forward)


def _forward(segment: nn.Module, plain_forward: Callable[[Any], Any], features: Tensor | list[Tensor]) -> Any:
    if not torch.is_grad_enabled():
        return plain_forward(features)
    is_list = isinstance(features, list)
    return checkpoint(
        # A new list for each run: a BiFPN cell appends to the one that it is given.
        lambda *tensors: plain_forward(list(tensors) if is_list else tensors[0]),
        *(features if is_list else [features]),
        use_reentrant=False,
        # The second run must not count the batch again.
        context_fn=lambda: (nullcontext(), statistics_held(segment)),
    )
