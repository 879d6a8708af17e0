"""The contract that every family of detectors keeps."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata


class Targets(NamedTuple):
    """The true boxes of a whole batch in one list, which is empty for a batch without damage."""

    boxes: Tensor  # (T, 4) float32 xyxy in input pixels
    labels: Tensor  # (T,) int64 from 0
    images: Tensor  # (T,) int64: the position in the batch of each box's image


class Loss(NamedTuple):
    """A loss before its division by `normaliser`.

    Both parts add up over the pieces of a batch, so a split batch gives the gradient of a whole one.
    """

    terms: dict[str, Tensor]
    normaliser: Tensor


class Candidates(NamedTuple):
    """The highest-scoring boxes before NMS, best first."""

    boxes: Tensor  # (B, K, 4) xyxy in input pixels, not clipped
    scores: Tensor  # (B, K) from 0 to 1
    labels: Tensor  # (B, K) int64 from 0


RawOutputs = tuple[Tensor, ...]


class Detector(nn.Module, ABC):
    """Trainer, predictor and exporter know a model by `forward`, `loss` and `decode` alone."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        self.metadata = metadata
        self.register_buffer("pixel_mean", 255 * torch.tensor(metadata.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", 255 * torch.tensor(metadata.std).view(3, 1, 1), persistent=False)

    def place_on(self, device: torch.device) -> Self:
        """Move to `device`, channels last, which is the order that fast convolutions take."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalise(self, images: Tensor) -> Tensor:
        """(B, H, W, 3) pixels to the (B, 3, H, W) floats that a network takes, channels last in memory."""
        return (images.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_std

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The part that ImageNet pretraining covers."""

    @abstractmethod
    def segments(self) -> list[nn.Module]:
        """The parts that gradient checkpointing runs again. None holds another."""

    @abstractmethod
    def forward(self, images: Tensor) -> RawOutputs:
        """Run the network on (B, H, W, 3) RGB values from 0 to 255, at `metadata.image_size`."""

    @abstractmethod
    def loss(self, outputs: RawOutputs, targets: Targets) -> Loss:
        """Call outside autocast: box arithmetic needs float32."""

    @abstractmethod
    def decode(self, outputs: RawOutputs) -> Candidates:
        """Call outside autocast. Like `forward`, it has no data-dependent shapes, so that it exports."""
