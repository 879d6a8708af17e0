"""Optimisers, and their default learning rates."""

import math

import torch
from torch import nn

from roaddet.training.settings import OptimSettings

_ADAMW_LR_AT_8 = 2e-3
_SGD_LR_AT_120 = 0.15  # the paper's
# A long run has the time to take smaller steps, which keep more of the pretraining.
_LONG_RUN_FACTOR = 0.5


def peak_lr(settings: OptimSettings, batch_size: int, long_run: bool, model_factor: float) -> float:
    """`auto` grows with the batch: linearly for SGD, by the square root for AdamW."""
    if settings.lr != "auto":
        return settings.lr
    if settings.name == "sgd":
        return model_factor * _SGD_LR_AT_120 * batch_size / 120
    return model_factor * _ADAMW_LR_AT_8 * math.sqrt(batch_size / 8) * (_LONG_RUN_FACTOR if long_run else 1)


def build_optimizer(model: nn.Module, settings: OptimSettings) -> torch.optim.Optimizer:
    """Biases, norms and fusion weights get no weight decay. The schedule sets the rate before each step."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.momentum > 0, fused=True)
    return torch.optim.AdamW(groups, betas=(settings.momentum, 0.999), fused=True)
