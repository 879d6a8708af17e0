"""What the anchor-based families have in common."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from roaddet.models.losses import FocalLoss


class AnchorNetwork(nn.Module, ABC):
    """Backbone, pyramid and heads. Parameters are named as in the family's published COCO weights."""

    published_loss: ClassVar[FocalLoss]
    # The names of the convolutions that give the logits and the offsets.
    prediction_layers: ClassVar[tuple[str, str]]
    coco_url: str | None

    def reset_predictions(self, first_score: float) -> None:
        """Start with every box at its anchor, and every score near `first_score`."""
        biases = math.log(first_score / (1 - first_score)), 0.0
        for name, bias, std in zip(self.prediction_layers, biases, (0.01, 0.001), strict=True):
            nn.init.normal_(self.get_parameter(f"{name}.weight"), std=std)
            nn.init.constant_(self.get_parameter(f"{name}.bias"), bias)

    @property
    @abstractmethod
    def body(self) -> nn.Module:
        """See `Detector.backbone`."""

    @abstractmethod
    def segments(self) -> list[nn.Module]:
        """See `Detector.segments`."""

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised images to logits (B, A, classes) and offsets (B, A, 4)."""

    @abstractmethod
    def load_imagenet_backbone(self) -> None:
        """Fetch and load the backbone's ImageNet weights."""
