"""EfficientDet D0 to D7 (Tan et al. 2020), on effdet."""

import timm
import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata
from roaddet.models.detection.anchors import SIZES_PER_LEVEL
from roaddet.models.detection.effdet_import import effdet
from roaddet.models.detection.losses import FocalLoss
from roaddet.models.detection.network import AnchorNetwork
from roaddet.models.layers.fast_layers import Upsample2x, fast_equivalent, replace_modules
from roaddet.models.layers.norms import SmallBatchNorm


class EfficientDetNetwork(AnchorNetwork):
    # Huber with delta 0.1 and weight 50, averaged over four offsets, is this smooth L1.
    published_loss = FocalLoss(gamma=1.5, smooth_l1_beta=0.1, box_weight=50 * 0.1 / 4, negative_iou=0.5)
    logit_layers = ("class_net.predict.conv_pw",)
    offset_layers = ("box_net.predict.conv_pw",)

    def __init__(self, metadata: ModelMetadata, drop_path: float = 0.0) -> None:
        super().__init__(metadata)
        config = effdet.get_efficientdet_config(f"tf_efficientdet_{metadata.architecture}")
        config.image_size = metadata.image_size
        config.num_classes = len(metadata.classes)
        config.aspect_ratios = self.anchor_shapes.ratios
        config.num_scales = SIZES_PER_LEVEL
        config.backbone_args = {"drop_path_rate": drop_path}
        stock = effdet.EfficientDet(config, pretrained_backbone=False)
        self.backbone, self.fpn = stock.backbone, stock.fpn
        self.class_net, self.box_net = stock.class_net, stock.box_net
        self.class_count = len(metadata.classes)
        self.backbone_name = config.backbone_name
        self.coco_url = config.url
        replace_modules(self, _replacement_for)

    @property
    def body(self) -> nn.Module:
        return self.backbone

    def stem(self) -> list[nn.Module]:
        return [self.backbone.conv_stem, self.backbone.bn1, *self.backbone.blocks[:2]]

    def blocks(self) -> list[nn.Module]:
        blocks = [block for stage in self.backbone.blocks for block in stage]
        return [self.backbone.bn1, *blocks, *self.fpn.cell, self.class_net, self.box_net]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pyramid = self.fpn(self.backbone(images))
        return _by_anchor(self.class_net(pyramid), self.class_count), _by_anchor(self.box_net(pyramid), 4)

    def load_imagenet_backbone(self) -> None:
        self.load_body(timm.create_model(self.backbone_name, pretrained=True).state_dict())


def _replacement_for(module: nn.Module) -> nn.Module | None:
    """Return a module with the same parameters and outputs that trains faster or better."""
    if isinstance(module, effdet.efficientdet.FpnCombine):
        return _Fusion(module)
    if isinstance(module, effdet.efficientdet.Interpolate2d):
        return Upsample2x()  # the image's sides are multiples of the coarsest stride
    if type(module) is nn.BatchNorm2d:
        # With effdet's momentum of 0.01, the running statistics lag behind for much of a short run.
        return SmallBatchNorm(module.num_features, module.eps, momentum=0.1)
    return fast_equivalent(module)


class _Fusion(nn.Module):
    """effdet's weighted sum of pyramid levels, without the stacked copy that loses channels-last order."""

    def __init__(self, stock: effdet.efficientdet.FpnCombine) -> None:
        super().__init__()
        self.offsets = stock.inputs_offsets
        self.resample = stock.resample
        self.edge_weights = stock.edge_weights  # None in D6 and D7, which add their levels as they are

    def forward(self, levels: list[Tensor]) -> Tensor:
        inputs = [self.resample[str(offset)](levels[offset]) for offset in self.offsets]
        if self.edge_weights is not None:
            weights = self.edge_weights.relu()
            weights = weights / (weights.sum() + 1e-4)
            inputs = [level * weight for level, weight in zip(inputs, weights.unbind(), strict=True)]
        return sum(inputs[1:], inputs[0])


def _by_anchor(levels: list[Tensor], values_per_anchor: int) -> Tensor:
    values = torch.cat([level.permute(0, 2, 3, 1).flatten(1) for level in levels], dim=1)
    return values.unflatten(1, (-1, values_per_anchor))
