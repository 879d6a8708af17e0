"""Stand-ins for layers of timm's backbones, with the same parameters and outputs, that train faster."""

from collections.abc import Callable

import torch
from timm.layers import DropPath
from torch import Tensor, nn

from roaddet.models.depthwise import DepthwiseConv2d, has_slow_backward


def replace_modules(model: nn.Module, replacement_for: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, module in list(model.named_modules()):
        if replacement := replacement_for(module):
            model.set_submodule(name, replacement)


def faster_twin(module: nn.Module) -> nn.Module | None:
    if has_slow_backward(module):
        return DepthwiseConv2d(module)
    if isinstance(module, DropPath):
        return _StochasticDepth(module.drop_prob)
    if isinstance(module, nn.SiLU):
        return nn.SiLU()  # its backward pass needs the input, so working in place costs a copy
    return None


class _StochasticDepth(nn.Module):
    """timm's, with the rate in a tensor: blocks that differ only in it can then share their compiled code."""

    survival: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("survival", torch.tensor(1 - rate), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        survives = (
            torch.rand(len(features), *[1] * (features.ndim - 1), device=features.device) < self.survival
        )
        return features * (survives / self.survival).to(features.dtype)
