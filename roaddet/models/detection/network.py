"""The base of all detection networks: each scores and refines a fixed grid of prior boxes."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.models.detection.anchors import anchor_grid
from roaddet.models.detection.losses import FocalLoss


class DenseNetwork(nn.Module, ABC):
    """Backbone, pyramid and heads. Where a family has COCO weights, parameters are named as in those."""

    # The names of the layers that give the logits, and the offsets.
    logit_layers: ClassVar[tuple[str, ...]]
    offset_layers: ClassVar[tuple[str, ...]]
    published_loss: ClassVar[FocalLoss | None] = None
    coco_url: str | None = None

    def reset_predictions(self, prior_probability: float) -> None:
        """Start with every box at its prior, and every score near `prior_probability`."""
        prior_logit = math.log(prior_probability / (1 - prior_probability))
        for names, bias, std in ((self.logit_layers, prior_logit, 0.01), (self.offset_layers, 0.0, 0.001)):
            for name in names:
                nn.init.normal_(self.get_parameter(f"{name}.weight"), std=std)
                nn.init.constant_(self.get_parameter(f"{name}.bias"), bias)

    def load_body(self, classifier: dict[str, Tensor], prefix: str = "") -> None:
        self.body.load_state_dict({name: classifier[prefix + name] for name in self.body.state_dict()})

    @property
    @abstractmethod
    def body(self) -> nn.Module:
        """See `Trainable.backbone`."""

    def stem(self) -> list[nn.Module]:
        """See `Trainable.stem`."""
        return []

    def blocks(self) -> list[nn.Module]:
        """See `Trainable.blocks`."""
        return [self.body]

    @abstractmethod
    def priors(self, image_size: tuple[int, int]) -> Tensor:
        """Return (A, 4): the boxes that offsets of zero stand for."""

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits (B, A, classes) and offsets (B, A, 4) for normalised images."""

    def load_imagenet_backbone(self) -> None:
        """Fetch and load the backbone's ImageNet weights."""
        raise UserError("this model has none")


class AnchorNetwork(DenseNetwork):
    """A network whose priors are anchors of several shapes in each cell, fitted to the training boxes."""

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        if metadata.anchors is None:
            raise UserError(f"A {metadata.architecture} needs anchors, and this one's description has none.")
        self.anchor_shapes = metadata.anchors

    def priors(self, image_size: tuple[int, int]) -> Tensor:
        return torch.from_numpy(anchor_grid(self.anchor_shapes, image_size)).float()
