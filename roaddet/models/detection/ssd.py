"""SSDLite on MobileNetV3-Large (Liu et al. 2016, Howard et al. 2019), from torchvision's parts."""

import math

import timm
import torch
from torch import Tensor, nn
from torchvision.models import mobilenet_v3_large
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssdlite import SSDLiteFeatureExtractorMobileNet, SSDLiteHead

from roaddet.core.metadata import ModelMetadata
from roaddet.models.detection.network import DenseNetwork
from roaddet.models.layers.fast_layers import StochasticDepth, fast_equivalent, replace_modules
from roaddet.models.layers.norms import SmallBatchNorm

_FIRST_BLOCK_AT_STRIDE_32 = 13
_CHANNELS = [672, 960, 512, 256, 256, 128]
_STRIDES = [16 << level for level in range(len(_CHANNELS))]


class Ssd(DenseNetwork):
    logit_layers = tuple(f"head.classification_head.module_list.{n}.1" for n in range(len(_CHANNELS)))
    offset_layers = tuple(f"head.regression_head.module_list.{n}.1" for n in range(len(_CHANNELS)))

    def __init__(self, metadata: ModelMetadata, drop_path: float = 0.0) -> None:
        super().__init__()
        features = mobilenet_v3_large(norm_layer=nn.BatchNorm2d).features
        if drop_path:
            branches = [block.block for block in features if getattr(block, "use_res_connect", False)]
            for depth, branch in enumerate(branches[1:], start=1):
                branch.append(StochasticDepth(drop_path * depth / (len(branches) - 1)))
        self.backbone = SSDLiteFeatureExtractorMobileNet(features, _FIRST_BLOCK_AT_STRIDE_32, SmallBatchNorm)
        self._boxes = DefaultBoxGenerator([[2, 3]] * len(_CHANNELS), min_ratio=0.2, max_ratio=0.95)
        per_cell = self._boxes.num_anchors_per_location()
        self.head = SSDLiteHead(_CHANNELS, per_cell, len(metadata.classes), SmallBatchNorm)
        replace_modules(self, fast_equivalent)

    @property
    def body(self) -> nn.Module:
        return self.backbone.features

    def stem(self) -> list[nn.Module]:
        return list(self.backbone.features[0][:4])

    def blocks(self) -> list[nn.Module]:
        return [*self.backbone.features[0], *self.backbone.features[1]]

    def priors(self, image_size: tuple[int, int]) -> Tensor:
        levels = [torch.empty(0, *(math.ceil(side / stride) for side in image_size)) for stride in _STRIDES]
        return self._boxes(ImageList(torch.empty(0, *image_size), [image_size]), levels)[0]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(list(self.backbone(images).values()))
        return outputs["cls_logits"], outputs["bbox_regression"]

    def load_imagenet_backbone(self) -> None:
        # timm's network has the same layers in the same order, under other names.
        tensors = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True).state_dict().values()
        self.load_body(dict(zip(self.body.state_dict(), tensors, strict=False)))
