"""Batch norm with statistics over all ranks."""

from functools import partial
from typing import Any

import torch
from timm.layers import BatchNormAct2d, convert_sync_batchnorm
from torch import Tensor, nn
from torch import distributed as dist


def synchronise_norms(model: nn.Module, process_group: Any = None, compiled: bool = False) -> None:
    """Take statistics over all ranks. Parameters and buffers stay the same objects, under the same names.

    torch's SyncBatchNorm makes the host wait in every layer, and splits a compiled block there. So a model
    that will be `compiled` gets the same arithmetic in plain operations, which fuse with their neighbours.
    """
    if not compiled:
        # Not torch's converter, which drops the activation that timm folds into its norm layers.
        convert_sync_batchnorm(model, process_group)
        return
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.forward = partial(_normalise, module, process_group)  # type: ignore[method-assign]


def _normalise(norm: Any, process_group: Any, features: Tensor) -> Tensor:
    if not norm.training:
        return type(norm).forward(norm, features)
    values = features.float()
    variance, mean = torch.var_mean(values, (0, 2, 3), correction=0)
    # In float64, or subtracting the squared mean would cancel a small variance.
    mean = mean.double()
    own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * values[:, 0].numel()
    count, total, squares = _AllReduce.apply(own, process_group)
    mean, variance = (total / count).float(), (squares / count - (total / count) ** 2).float()
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)).float(), norm.momentum)
        norm.num_batches_tracked.add_(1)
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    result = ((values - mean[:, None, None]) * scale[:, None, None] + norm.bias[:, None, None]).to(features)
    return norm.act(norm.drop(result)) if isinstance(norm, BatchNormAct2d) else result


class _AllReduce(torch.autograd.Function):
    """The sum over all ranks, whose gradient is the sum of theirs."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, process_group: Any) -> Tensor:
        ctx.process_group = process_group
        return _sum(values, process_group)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sum(gradient, ctx.process_group), None


def _sum(values: Tensor, process_group: Any) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=process_group)
    return total
