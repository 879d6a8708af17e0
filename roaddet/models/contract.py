"""The contract that every family of models keeps."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata
from roaddet.models.layers.norms import batch_norms


class Targets(NamedTuple):
    """The ground-truth boxes of a whole batch in one list, which is empty for a batch without damage."""

    boxes: Tensor  # (T, 4) float32 xyxy in input pixels
    labels: Tensor  # (T,) int64 from 0
    images: Tensor  # (T,) int64: the position in the batch of each box's image


class Loss(NamedTuple):
    """A loss before its division by `normaliser`.

    Both parts add up over the micro-batches of a batch, so a split batch gives the gradient of a whole one.
    """

    terms: dict[str, Tensor]
    normaliser: Tensor


class Candidates(NamedTuple):
    """The highest-scoring boxes before NMS, best first."""

    boxes: Tensor  # (B, K, 4) xyxy in input pixels, not clipped
    scores: Tensor  # (B, K) from 0 to 1
    labels: Tensor  # (B, K) int64 from 0


RawOutputs = tuple[Tensor, ...]


class Model(nn.Module, ABC):
    """A model that predicts. Predictors and the exporter use only `forward` and `decode`."""

    output_names: tuple[str, ...] = Candidates._fields
    pixel_scale: Tensor
    pixel_shift: Tensor

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        self.metadata = metadata
        # One value for each number in a row of pixels: broadcasting three channels does not vectorise.
        mean, std = torch.tensor([metadata.mean, metadata.std]).repeat(1, metadata.image_size[1])[:, None]
        self.register_buffer("pixel_scale", 1 / (255 * std), persistent=False)
        self.register_buffer("pixel_shift", -mean / std, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.pixel_scale.device

    def place_on(self, device: torch.device) -> Self:
        """Move to `device`, channels last, which is the order that fast convolutions take."""
        if device.type == "mps":  # its batch norm has wrong gradients for that order (pytorch/pytorch#175189)
            for norm in batch_norms(self):
                norm.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
            return self.to(device)
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalise(self, images: Tensor) -> Tensor:
        """Turn (B, H, W, 3) pixels into a network's (B, 3, H, W) floats, channels last in memory."""
        rows = images.flatten(2).float() * self.pixel_scale
        return rows.add_(self.pixel_shift).view(images.shape).permute(0, 3, 1, 2)

    @abstractmethod
    def forward(self, images: Tensor) -> RawOutputs:
        """Run the network on (B, H, W, 3) RGB values from 0 to 255, at `metadata.image_size`."""

    @abstractmethod
    def decode(self, outputs: RawOutputs) -> tuple[Tensor, ...]:
        """Return a detector's `Candidates`, or a classifier's (B, classes) probabilities alone.

        Call outside autocast. Like `forward`, it has no data-dependent shapes, so that it exports.
        """


class Trainable(Model):
    """A model for the training loop."""

    @property
    @abstractmethod
    def backbone(self) -> nn.Module:
        """The part that ImageNet pretraining covers."""

    @abstractmethod
    def stem(self) -> list[nn.Module]:
        """Return the backbone's layers up to stride 4, which cost much and have little left to learn."""

    @abstractmethod
    def blocks(self) -> list[nn.Module]:
        """Return the modules to compile and to checkpoint. None of them contains another."""

    @abstractmethod
    def loss(self, outputs: RawOutputs, targets: Targets) -> Loss:
        """Compute the loss. Call outside autocast: box arithmetic needs float32."""
