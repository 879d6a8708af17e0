"""Replacements for layers of timm and effdet, with the same parameters and outputs, that train faster."""

from collections.abc import Callable
from typing import Any

import torch
from timm.layers import DropPath
from timm.layers.pool2d_same import MaxPool2dSame
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn
from torch.nn import functional

from roaddet.models.layers.depthwise import DepthwiseConv2d, has_slow_backward


def replace_modules(model: nn.Module, replacement_for: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, module in list(model.named_modules()):
        if replacement := replacement_for(module):
            model.set_submodule(name, replacement)


def fast_equivalent(module: nn.Module) -> nn.Module | None:
    if has_slow_backward(module):
        return DepthwiseConv2d(module)
    if isinstance(module, DropPath):
        return StochasticDepth(module.drop_prob)
    if type(module) is SqueezeExcite:
        return _SqueezeExcite(module)
    if isinstance(module, MaxPool2dSame) and (module.kernel_size, module.stride) == ((3, 3), (2, 2)):
        return _HalvingMaxPool(3, 2)
    if isinstance(module, nn.SiLU):
        return nn.SiLU()  # its backward pass needs the input, so working in place costs a copy
    return None


class StochasticDepth(nn.Module):
    """timm's `DropPath` with its rate in a tensor, so that blocks of any rate share their compiled code."""

    survival: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("survival", torch.tensor(1 - rate), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        draws = torch.rand(len(features), *[1] * (features.ndim - 1), device=features.device)
        survives = draws < self.survival
        return features * (survives / self.survival).to(features.dtype)


class _SqueezeExcite(nn.Module):
    def __init__(self, stock: SqueezeExcite) -> None:
        super().__init__()
        self.conv_reduce, self.act1 = stock.conv_reduce, stock.act1
        self.conv_expand, self.gate = stock.conv_expand, stock.gate

    def forward(self, features: Tensor) -> Tensor:
        means = _ChannelMeans.apply(features) if features.requires_grad else _channel_means(features)
        return features * self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))


def _channel_means(features: Tensor) -> Tensor:
    return features.mean((2, 3), keepdim=True)


class _ChannelMeans(torch.autograd.Function):
    """Average pooling whose gradient is a view. Autograd's, a whole map channels first, is slow to add."""

    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        ctx.shape = features.shape
        return _channel_means(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient / (ctx.shape[2] * ctx.shape[3])).expand(ctx.shape)


class _HalvingMaxPool(MaxPool2dSame):
    """Max pooling that lets the last window overhang the map, where timm's pads a copy."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:  # exported graphs keep the padding, which every runtime reads alike
            return super().forward(features)
        padding = [side % 2 for side in features.shape[2:]]
        return functional.max_pool2d(features, 3, 2, padding, ceil_mode=True)


class Upsample2x(nn.Module):
    """Nearest-neighbour upsampling. CUDA's autocast would widen it, and each sum with it, to float32."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return functional.interpolate(features, scale_factor=2.0)
