"""Gradient checkpointing: keeping only a segment's input, and running it again in the backward pass."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from roaddet.models.norms import batch_norms


def recompute_in_backward(segment: nn.Module) -> None:
    """`segment` takes a tensor or a list of them. Its parameters keep their names."""
    segment.forward = partial(_forward, segment)


def _forward(segment: nn.Module, features: Tensor | list[Tensor]) -> Any:
    plain_forward = partial(type(segment).forward, segment)
    if not torch.is_grad_enabled():
        return plain_forward(features)
    is_list = isinstance(features, list)
    return checkpoint(
        # A new list for each run: a BiFPN cell appends to the one that it is given.
        lambda *tensors: plain_forward(list(tensors) if is_list else tensors[0]),
        *(features if is_list else [features]),
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _statistics_held(segment)),
    )


@contextmanager
def _statistics_held(segment: nn.Module) -> Iterator[None]:
    """The second run must not count the batch again."""
    norms = [(norm, norm.momentum, norm.num_batches_tracked) for norm in batch_norms(segment)]
    for norm, _, count in norms:
        norm.momentum, norm.num_batches_tracked = 0.0, None if count is None else count.clone()
    try:
        yield
    finally:
        for norm, momentum, count in norms:
            norm.momentum, norm.num_batches_tracked = momentum, count
