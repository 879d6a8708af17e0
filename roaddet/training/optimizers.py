"""Optimisers, and their default learning rates."""

import math

import torch
from torch import nn

from roaddet.training.settings import OptimSettings

_ADAMW_LR_AT_8 = 4e-3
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


def build_optimizer(
    model: nn.Module, settings: OptimSettings, backbone: nn.Module, backbone_lr_factor: float
) -> torch.optim.Optimizer:
    """Biases, norms and fusion weights get no weight decay. `Learner` sets each group's rate at each step."""
    in_backbone = set(backbone.parameters())
    groups = [
        {
            "params": [
                p for p in model.parameters() if (p in in_backbone, p.ndim > 1) == (is_backbone, decays)
            ],
            "weight_decay": settings.weight_decay if decays else 0.0,
            "lr_factor": backbone_lr_factor if is_backbone else 1.0,
        }
        for is_backbone in (True, False)
        for decays in (True, False)
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.momentum > 0, fused=True)
    return torch.optim.AdamW(groups, betas=(settings.momentum, 0.999), fused=True)
