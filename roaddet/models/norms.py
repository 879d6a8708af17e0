"""The batch norms of a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.layers import convert_sync_batchnorm
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


def freeze_norms(model: nn.Module) -> None:
    """Keep to the stored statistics, until the next `model.train()`. Scales and shifts still learn."""
    for norm in batch_norms(model):
        norm.eval()


@contextmanager
def statistics_held(model: nn.Module) -> Iterator[None]:
    """Forward passes inside leave the running statistics as they were."""
    statistics = [buffer for norm in batch_norms(model) for buffer in norm.buffers()]
    before = [buffer.clone() for buffer in statistics]
    try:
        yield
    finally:
        if statistics:
            torch._foreach_copy_(statistics, before)


def synchronise_norms(model: nn.Module, process_group: Any = None) -> None:
    """Take statistics over all GPUs. Parameters and buffers stay the same objects, under the same names."""
    # Not torch's converter, which drops the activation that timm folds into its norm layers.
    convert_sync_batchnorm(model, process_group)
