"""RetinaNet (Lin et al. 2017) on VGG19 and ResNet-50, from torchvision's parts."""

from functools import partial
from typing import ClassVar

import numpy as np
import timm
from torch import Tensor, nn
from torchvision.models import VGG19_Weights, resnet50, vgg
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.retinanet import RetinaNet_ResNet50_FPN_V2_Weights, RetinaNetHead
from torchvision.models.resnet import Bottleneck
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from roaddet.core.metadata import ModelMetadata
from roaddet.models.detection.anchors import SIZES_PER_LEVEL
from roaddet.models.detection.losses import FocalLoss
from roaddet.models.detection.network import AnchorNetwork
from roaddet.models.downloads import fetch_state_dict
from roaddet.models.layers.fast_layers import StochasticDepth

_WIDTH = 256


class _RetinaNet(AnchorNetwork):
    published_loss = FocalLoss(gamma=2.0, smooth_l1_beta=0.0, box_weight=1.0, negative_iou=0.4)
    logit_layers = ("head.classification_head.cls_logits",)
    offset_layers = ("head.regression_head.bbox_reg",)
    stem_layers: ClassVar[int]

    def __init__(self, metadata: ModelMetadata, body: nn.Module, taps: dict[str, int]) -> None:
        """Put a pyramid and heads on `body`. `taps` gives its channels at strides 8, 16 and 32, by layer."""
        super().__init__(metadata)
        channels = list(taps.values())
        self.backbone = BackboneWithFPN(
            body,
            return_layers={layer: str(level) for level, layer in enumerate(taps)},
            in_channels_list=channels,
            out_channels=_WIDTH,
            extra_blocks=LastLevelP6P7(channels[-1], _WIDTH),
        )
        anchors_per_cell = SIZES_PER_LEVEL * len(self.anchor_shapes.ratios)
        self.head = RetinaNetHead(_WIDTH, anchors_per_cell, len(metadata.classes), partial(nn.GroupNorm, 32))

    @property
    def body(self) -> nn.Module:
        return self.backbone.body

    def stem(self) -> list[nn.Module]:
        return list(self.body.children())[: self.stem_layers]

    def blocks(self) -> list[nn.Module]:
        # VGG has no blocks: each of its layers keeps only what the next would need as its input anyway.
        blocks = [module for module in self.body.modules() if isinstance(module, Bottleneck)]
        return [*blocks, self.head.classification_head, self.head.regression_head]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(list(self.backbone(images).values()))
        return outputs["cls_logits"], outputs["bbox_regression"]


class RetinaNetResNet50(_RetinaNet):
    coco_url = RetinaNet_ResNet50_FPN_V2_Weights.COCO_V1.url
    stem_layers = 5

    def __init__(self, metadata: ModelMetadata, drop_path: float = 0.0) -> None:
        body = resnet50(zero_init_residual=True)
        blocks = {name: block for name, block in body.named_modules() if isinstance(block, Bottleneck)}
        for (name, block), rate in zip(blocks.items(), np.linspace(0, drop_path, len(blocks)), strict=True):
            if rate:
                body.set_submodule(name, _DropPathBottleneck(block, float(rate)))
        super().__init__(metadata, body, {"layer2": 512, "layer3": 1024, "layer4": 2048})

    def load_imagenet_backbone(self) -> None:
        self.load_body(timm.create_model("resnet50.a1_in1k", pretrained=True).state_dict())


class _DropPathBottleneck(Bottleneck):
    """torchvision's block, under the same names, with stochastic depth on its residual branch."""

    def __init__(self, stock: Bottleneck, rate: float) -> None:
        nn.Module.__init__(self)
        for name, layer in stock.named_children():
            self.add_module(name, layer)
        self.downsample = stock.downsample or nn.Identity()
        self.drop_path = StochasticDepth(rate)

    def forward(self, features: Tensor) -> Tensor:
        branch = self.relu(self.bn1(self.conv1(features)))
        branch = self.relu(self.bn2(self.conv2(branch)))
        return self.relu(self.drop_path(self.bn3(self.conv3(branch))) + self.downsample(features))


class RetinaNetVgg19(_RetinaNet):
    stem_layers = 10

    def __init__(self, metadata: ModelMetadata) -> None:
        # The convolutions alone: the classifier would be 120 million parameters to build and drop.
        body = vgg.make_layers(vgg.cfgs["E"])
        for layer in body:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        super().__init__(metadata, body, {"18": 256, "27": 512, "36": 512})

    def load_imagenet_backbone(self) -> None:
        self.load_body(fetch_state_dict(VGG19_Weights.IMAGENET1K_V1.url), prefix="features.")
