"""RoadNet: a timm backbone, attention over the whole road, a top-down pyramid and an anchor-free head.

Each cell predicts one box, as its centre's offset and its log sides. docs/roadnet.md gives the reasons.
"""

from dataclasses import dataclass
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from roaddet.core.metadata import ModelMetadata
from roaddet.models.detection.network import DenseNetwork
from roaddet.models.layers.fast_layers import Upsample2x, fast_equivalent, replace_modules

_STRIDES = 8, 16, 32
_HEAD_WIDTH = 32  # of attention
_BOX_UNIT = 4  # in strides: the side of a cell's box when its outputs are zero


@dataclass(frozen=True)
class Size:
    backbone: str
    stage_ends: tuple[int, int, int, int]  # how many of timm's `blocks` reach strides 4, 8, 16 and 32
    width: int
    depth: int  # 3 x 3 convolutions at each level


SIZES = {
    "roadnet_n": Size("mobilenetv4_conv_small.e2400_r224_in1k", (1, 2, 3, 4), 64, depth=1),
    "roadnet_s": Size("tf_efficientnet_b0.ns_jft_in1k", (2, 3, 5, 7), 96, depth=2),
    "roadnet_m": Size("tf_efficientnet_b3.ns_jft_in1k", (2, 3, 5, 7), 128, depth=2),
    "roadnet_l": Size("tf_efficientnetv2_s.in21k_ft_in1k", (2, 3, 5, 6), 192, depth=3),
}


class RoadNet(DenseNetwork):
    logit_layers = ("logits",)
    offset_layers = ("offsets",)

    def __init__(self, metadata: ModelMetadata, drop_path: float = 0.0) -> None:
        super().__init__()
        self.size = size = SIZES[metadata.architecture]
        self.backbone = _Backbone(size, drop_path)
        channels = self.backbone.channels[1:]
        self.laterals = nn.ModuleList(_conv(count, size.width) for count in channels)
        self.context = _Attention(size.width)
        self.upsample = Upsample2x()
        self.towers = nn.ModuleList(
            nn.Sequential(*(_conv(size.width, size.width, 3) for _ in range(size.depth))) for _ in channels
        )
        self.logits = nn.Linear(size.width, len(metadata.classes))
        self.offsets = nn.Linear(size.width, 4)

    @property
    def body(self) -> nn.Module:
        return self.backbone

    def stem(self) -> list[nn.Module]:
        return [self.backbone.conv_stem, self.backbone.bn1, *self.backbone.blocks[: self.size.stage_ends[0]]]

    def blocks(self) -> list[nn.Module]:
        return [*(block for stage in self.backbone.blocks for block in stage), self.context, *self.towers]

    def priors(self, image_size: tuple[int, int]) -> Tensor:
        levels = []
        for stride in _STRIDES:
            rows, columns = (torch.arange(stride / 2, side, stride) for side in image_size)
            centres = torch.cartesian_prod(rows, columns).flip(1)
            levels.append(torch.cat([centres - _BOX_UNIT * stride / 2, centres + _BOX_UNIT * stride / 2], 1))
        return torch.cat(levels)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(images)[1:]
        *finer, coarsest = (lateral(level) for lateral, level in zip(self.laterals, features, strict=True))
        pyramid = [self.context(coarsest)]
        for level in reversed(finer):
            pyramid.insert(0, level + self.upsample(pyramid[0]))
        levels = (tower(level) for tower, level in zip(self.towers, pyramid, strict=True))
        cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)
        return self.logits(cells), self.offsets(cells)

    def load_imagenet_backbone(self) -> None:
        self.load_body(timm.create_model(self.size.backbone, pretrained=True).state_dict())


class _Backbone(nn.Module):
    """A classifier up to its last stage, with its parameters named as in timm."""

    def __init__(self, size: Size, drop_path: float) -> None:
        super().__init__()
        classifier: Any = timm.create_model(size.backbone, drop_path_rate=drop_path)
        self.conv_stem, self.bn1 = classifier.conv_stem, classifier.bn1
        self.blocks = classifier.blocks[: size.stage_ends[-1]]
        self._stage_ends = size.stage_ends
        self.channels = [_output_channels(self.blocks[end - 1]) for end in size.stage_ends]
        replace_modules(self, fast_equivalent)

    def forward(self, images: Tensor) -> list[Tensor]:
        features, levels = self.bn1(self.conv_stem(images)), []
        for count, stage in enumerate(self.blocks, start=1):
            features = stage(features)
            if count in self._stage_ends:
                levels.append(features)
        return levels


class _Attention(nn.Module):
    """A transformer layer, which lets each cell see the whole length of a crack. It starts as an identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.position = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.projections = _conv(width, 3 * width, activate=False)
        self.merge = _conv(width, width, activate=False)
        self.widen, self.narrow = _conv(width, 2 * width), _conv(2 * width, width, activate=False)
        nn.init.zeros_(self.merge.get_parameter("1.weight"))
        nn.init.zeros_(self.narrow.get_parameter("1.weight"))

    def forward(self, features: Tensor) -> Tensor:
        cells = self.projections(features + self.position(features)).permute(0, 2, 3, 1)
        query, key, value = cells.flatten(1, 2).unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        features = features + self.merge(attended.unflatten(1, cells.shape[1:3]).permute(0, 3, 1, 2))
        return features + self.narrow(self.widen(features))


def _conv(inputs: int, outputs: int, kernel: int = 1, activate: bool = True) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs)]
    if activate:
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def _output_channels(stage: nn.Module) -> int:
    return [module for module in stage.modules() if isinstance(module, nn.BatchNorm2d)][-1].num_features
