"""A detector family of one strided convolution. docs/architecture.md quotes it."""

import torch
from torch import nn

from roaddet.models.detection.network import DenseNetwork


class ToyNetwork(DenseNetwork):
    logit_layers, offset_layers = ("logits",), ("offsets",)

    def __init__(self, metadata, drop_path=0.0):
        super().__init__()
        self.patches = nn.Sequential(nn.Conv2d(3, 16, 8, stride=8), nn.ReLU())
        self.logits, self.offsets = nn.Linear(16, len(metadata.classes)), nn.Linear(16, 4)

    @property
    def body(self):
        return self.patches

    def priors(self, image_size):
        corners = torch.cartesian_prod(*(torch.arange(0.0, side, 8) for side in image_size)).flip(1)
        return torch.cat([corners - 12, corners + 20], dim=1)

    def forward(self, images):
        cells = self.patches(images).flatten(2).transpose(1, 2)
        return self.logits(cells), self.offsets(cells)
