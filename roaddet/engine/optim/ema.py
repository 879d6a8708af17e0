"""The moving average of a model's weights and statistics."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

_WARMUP_POWER = 2 / 3


class ModelEma:
    """The same average as timm's `ModelEmaV3` with warm-up.

    That one walks the model at every step, which takes D0 on a CPU 16 ms, against 3.5 ms here.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model: Any = copy.deepcopy(model).eval()
        self._decay = decay
        stored = zip(self.model.state_dict().values(), model.state_dict().values(), strict=True)
        pairs = list(stored)
        self._floats = _columns([pair for pair in pairs if pair[0].is_floating_point()])
        self._counters = _columns([pair for pair in pairs if not pair[0].is_floating_point()])
        buffers = zip(self.model.buffers(), model.buffers(), strict=True)
        self._statistics = _columns([pair for pair in buffers if pair[0].ndim == 1])

    @torch.no_grad()
    def update(self, count: int) -> None:
        """Take in the model as it is after `count` updates."""
        self._mend_statistics()
        decay = min(self._decay, 1 - count**-_WARMUP_POWER)
        torch._foreach_lerp_(*self._floats, 1 - decay)
        if self._counters[0]:
            torch._foreach_copy_(*self._counters)

    def _mend_statistics(self) -> None:
        """A forward pass that overflowed spoils the model's batch-norm statistics. Ours are sound."""
        averaged, own = self._statistics
        if own:
            values = torch.cat(own)
            mended = torch.where(values.isfinite(), values, torch.cat(averaged))
            torch._foreach_copy_(own, mended.split([len(tensor) for tensor in own]))


def _columns(pairs: list[tuple[Tensor, Tensor]]) -> tuple[list[Tensor], list[Tensor]]:
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
