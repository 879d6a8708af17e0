"""The batch norms of a model."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm

_FEWEST_VALUES_TO_NORMALISE = 16


class SmallBatchNorm(nn.BatchNorm2d):
    """Batch norm that keeps to its running statistics where a batch gives too few values to measure any.

    The top levels of a small batch of small images are such. Normalised by two or three values, they would
    behave in training unlike they do afterwards, and give confident nonsense.
    """

    def forward(self, features: Tensor) -> Tensor:
        if self.training and features.numel() < _FEWEST_VALUES_TO_NORMALISE * self.num_features:
            return functional.batch_norm(
                features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        return super().forward(features)


def batch_norms(model: nn.Module) -> list[BatchNorm]:
    return [module for module in model.modules() if isinstance(module, BatchNorm)]


def freeze_norms(model: nn.Module) -> None:
    """Keep to the stored statistics, until the next `model.train()`. Scales and shifts still learn."""
    for norm in batch_norms(model):
        norm.eval()


@contextmanager
def statistics_held(model: nn.Module) -> Iterator[None]:
    """Restore the running statistics after the forward passes inside this context."""
    statistics = [buffer for norm in batch_norms(model) for buffer in norm.buffers()]
    before = [buffer.clone() for buffer in statistics]
    try:
        yield
    finally:
        if statistics:
            torch._foreach_copy_(statistics, before)


def trains_on_one_image(model: nn.Module, image: Tensor) -> bool:
    """Whether no batch norm comes after the map has shrunk to one cell. Leaves `model` in training mode."""
    try:
        with torch.no_grad(), statistics_held(model):
            model.train()(image)
    except ValueError:
        return False
    return True
