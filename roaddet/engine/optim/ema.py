"""The exponential moving average (EMA) of a model's weights and batch-norm statistics."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

_WARMUP_POWER = 2 / 3


class ModelEma:
    """The same average as timm's `ModelEmaV3` with warm-up.

    That one walks the model at every step, which takes D0 on a CPU 16 ms, against 3.5 ms here.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model: Any = copy.deepcopy(model).eval()
        self._decay = decay
        pairs = list(zip(self.model.state_dict().values(), model.state_dict().values(), strict=True))
        self._floats = _unzip([pair for pair in pairs if pair[0].is_floating_point()])
        self._counters = _unzip([pair for pair in pairs if not pair[0].is_floating_point()])
        buffers = zip(self.model.buffers(), model.buffers(), strict=True)
        self._statistics = _unzip([pair for pair in buffers if pair[0].ndim == 1])

    @torch.no_grad()
    def update(self, count: int) -> None:
        """Average in the model's weights. `count` is the number of optimiser steps so far."""
        self._repair_statistics()
        decay = min(self._decay, 1 - count**-_WARMUP_POWER)
        get_ema_multi_avg_fn(decay)(*self._floats, count)
        if self._counters[0]:
            torch._foreach_copy_(*self._counters)

    def _repair_statistics(self) -> None:
        """Replace the model's batch-norm statistics by the EMA's where an overflow has spoilt them."""
        averaged, own = self._statistics
        if own:
            values = torch.cat(own)
            repaired = torch.where(values.isfinite(), values, torch.cat(averaged))
            torch._foreach_copy_(own, repaired.split([len(tensor) for tensor in own]))


def _unzip(pairs: list[tuple[Tensor, Tensor]]) -> tuple[list[Tensor], list[Tensor]]:
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
