"""What the anchor-based families have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from roaddet.models.losses import FocalLoss


class AnchorNetwork(nn.Module, ABC):
    """Backbone, pyramid and heads. Parameters are named as in the family's published COCO weights."""

    published_loss: ClassVar[FocalLoss]
    # Prefixes of the parameters whose meaning depends on the classes and anchors.
    prediction_layers: ClassVar[tuple[str, ...]]
    coco_url: str | None

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised images to logits (B, A, classes) and offsets (B, A, 4)."""

    @abstractmethod
    def load_imagenet_backbone(self) -> None:
        """Fetch and load the backbone's ImageNet weights."""
