"""Depthwise convolutions whose backward pass is fast on the CPU.

oneDNN has depthwise kernels for weight gradients only up to three columns wide, and often none for the
input gradient of a strided convolution. What it uses instead is over ten times slower. Here both gradients
are put in terms that it does have kernels for.
"""

from typing import Any, TypeGuard

import torch
from timm.layers import Conv2dSame
from timm.layers.padding import get_same_padding
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

_WIDEST_FAST_KERNEL = 3

Padding = tuple[int, int, int, int]  # left, right, top, bottom


class DepthwiseConv2d(nn.Module):
    """A replacement for a square, bias-free depthwise convolution, with the same parameter and results."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight = conv.weight
        self.kernel_size = conv.kernel_size[0]
        self.stride = conv.stride[0]
        self.padding = None if isinstance(conv, Conv2dSame) else int(conv.padding[0])

    def forward(self, features: Tensor) -> Tensor:
        padding = self._padding_for(features)
        if features.device.type != "cpu" or not torch.is_grad_enabled():
            return _convolve(features, self.weight, self.stride, padding)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
        return _FastBackward.apply(features.to(dtype), self.weight.to(dtype), self.stride, padding)

    def _padding_for(self, features: Tensor) -> Padding:
        if self.padding is not None:
            return (self.padding,) * 4
        rows, columns = (
            get_same_padding(side, self.kernel_size, self.stride, 1) for side in features.shape[2:]
        )
        return columns // 2, columns - columns // 2, rows // 2, rows - rows // 2


def has_slow_backward(module: nn.Module) -> TypeGuard[nn.Conv2d]:
    """Whether `DepthwiseConv2d` can replace `module`, and gains by it."""
    return (
        isinstance(module, nn.Conv2d)
        and 1 < module.groups == module.in_channels == module.out_channels
        and module.bias is None
        and module.dilation == (1, 1)
        and (module.kernel_size[0] > _WIDEST_FAST_KERNEL or module.stride[0] > 1)
    )


def _convolve(features: Tensor, weight: Tensor, stride: int, padding: Padding) -> Tensor:
    left, right, top, bottom = padding
    if (left, top) != (right, bottom):
        features, left, top = functional.pad(features, padding), 0, 0
    return functional.conv2d(features, weight, None, stride, (top, left), groups=len(weight))


class _FastBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: int, padding: Padding) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.stride, ctx.padding = stride, padding
        return _convolve(features, weight, stride, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        features, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        arguments = (gradient, features, weight, ctx.stride, ctx.padding)
        return _input_gradient(*arguments), _weight_gradient(*arguments), None, None


def _input_gradient(
    gradient: Tensor, features: Tensor, weight: Tensor, stride: int, padding: Padding
) -> Tensor:
    """Compute the input's gradient by convolving the stride-dilated gradient with the flipped kernel."""
    batch, channels, height, width = features.shape
    reach = weight.shape[-1] - 1
    left, top = reach - padding[0], reach - padding[2]
    spread = gradient.new_zeros(batch, height + reach, width + reach, channels).permute(0, 3, 1, 2)
    spread[:, :, top::stride, left::stride][:, :, : gradient.shape[2], : gradient.shape[3]] = gradient
    return functional.conv2d(spread, weight.flip(2, 3), groups=channels)


def _weight_gradient(
    gradient: Tensor, features: Tensor, weight: Tensor, stride: int, padding: Padding
) -> Tensor:
    """Compute the kernel's gradient, a few columns at a time."""
    padded = functional.pad(features, padding)
    strips = []
    for start in range(0, weight.shape[-1], _WIDEST_FAST_KERNEL):
        shape = weight[..., start : start + _WIDEST_FAST_KERNEL].shape
        seen = padded[..., start : start + (gradient.shape[3] - 1) * stride + shape[-1]]
        seen = seen.contiguous(memory_format=torch.channels_last)
        strips.append(conv2d_weight(seen, shape, gradient, stride, groups=len(weight)))
    return torch.cat(strips, dim=3)
