"""Gradient checkpointing: keeping only a block's input, and running it again in the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from roaddet.models.layers.norms import statistics_held


def enable_checkpointing(block: nn.Module) -> None:
    """Checkpoint `block`, which takes a tensor or a list of them. Its parameters keep their names."""
    block.forward = partial(_forward, block, block.forward)


def _forward(block: nn.Module, plain_forward: Callable[[Any], Any], features: Tensor | list[Tensor]) -> Any:
    if not torch.is_grad_enabled():
        return plain_forward(features)
    is_list = isinstance(features, list)
    return checkpoint(
        # A new list for each run: a BiFPN cell appends to the one that it is given.
        lambda *tensors: plain_forward(list(tensors) if is_list else tensors[0]),
        *(features if is_list else [features]),
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _recomputation_context(block, features[0].device)),
    )


def _recomputation_context(block: nn.Module, device: torch.device) -> AbstractContextManager[None]:
    """Keep the batch-norm statistics, and replay the random numbers, which on MPS torch does not do."""
    if device.type == "mps":
        return _replaying_on_mps(block, torch.mps.get_rng_state())
    return statistics_held(block)


@contextmanager
def _replaying_on_mps(block: nn.Module, random_state: Tensor) -> Iterator[None]:
    with statistics_held(block), torch.random.fork_rng([0], device_type="mps"):
        torch.mps.set_rng_state(random_state)
        yield
