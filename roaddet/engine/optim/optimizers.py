"""Optimisers, and their default learning rates."""

import math
from typing import Any

import torch
from torch import nn

from roaddet.config.trainer import OptimSettings
from roaddet.engine.optim.muon import Muon
from roaddet.engine.performance.precision import best_precision

_LR_AT_8 = 4e-3
_SGD_LR_AT_120 = 0.15  # the paper's
# A long run has the time to take smaller steps, which keep more of the pretraining.
_LONG_RUN_FACTOR = 0.5
# Beside Muon, the parameters that are left to AdamW do better at a lower rate.
_ADAMW_FACTOR_BESIDE_MUON = 0.25
_COLOUR_CHANNELS = 3


def default_lr(optimizer: str, batch_size: int, long_run_weight: float, model_factor: float) -> float:
    """Return the peak rate, which grows with the batch: linearly for SGD, else by its square root."""
    if optimizer == "sgd":
        return model_factor * _SGD_LR_AT_120 * batch_size / 120
    return model_factor * _LR_AT_8 * math.sqrt(batch_size / 8) * _LONG_RUN_FACTOR**long_run_weight


def build_optimizer(
    model: nn.Module, settings: OptimSettings, backbone: nn.Module, backbone_lr_factor: float
) -> torch.optim.Optimizer:
    """Build the optimiser, without decay on biases, norms and fusion weights. `TrainStep` sets the rates."""
    parameters, in_backbone = list(model.parameters()), set(backbone.parameters())
    groups = [
        {
            "params": [p for p in parameters if (p in in_backbone, p.ndim > 1) == (is_backbone, decays)],
            "weight_decay": settings.weight_decay if decays else 0.0,
            "lr_factor": backbone_lr_factor if is_backbone else 1.0,
        }
        for is_backbone in (True, False)
        for decays in (True, False)
    ]
    device = parameters[0].device
    optimizer = _fused_optimizer(groups, settings, device)
    if device.type == "mps":
        optimizer.register_step_pre_hook(_drop_non_finite_gradients)
    return optimizer


def _fused_optimizer(
    groups: list[dict[str, Any]], settings: OptimSettings, device: torch.device
) -> torch.optim.Optimizer:
    if settings.name == "adamw":
        return torch.optim.AdamW(groups, betas=(settings.momentum, 0.999), fused=True)
    if settings.name == "muon":
        has_bf16 = best_precision(device) == "bf16"
        return Muon(_split_for_muon(groups), settings.momentum, torch.bfloat16 if has_bf16 else torch.float32)
    sgd = torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.momentum > 0, fused=True)
    # If its first step is skipped, fused SGD leaves the momentum uninitialised.
    for group in groups:
        for parameter in group["params"]:
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


def _drop_non_finite_gradients(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Skip a step from the host. On MPS, fused kernels ignored `found_inf` until pytorch/pytorch#186360."""
    if getattr(optimizer, "found_inf", False):
        optimizer.zero_grad()


def _split_for_muon(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give Muon the convolutions that mix features: not the first one, and not depthwise ones."""
    split = []
    for group in groups:
        mixing = [p for p in group["params"] if p.ndim == 4 and p.shape[1] > _COLOUR_CHANNELS]
        rest = [p for p in group["params"] if not any(p is other for other in mixing)]
        split.append(group | {"params": mixing, "orthogonal": True})
        split.append(group | {"params": rest, "lr_factor": group["lr_factor"] * _ADAMW_FACTOR_BESIDE_MUON})
    return [group for group in split if group["params"]]
