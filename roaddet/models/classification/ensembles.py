"""Ensembles of classifiers: trees on frozen networks' features, and a vote."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata
from roaddet.models.classification.classifier import Classifier
from roaddet.models.classification.trees import Trees
from roaddet.models.contract import Model, RawOutputs
from roaddet.models.factory import create_model


class Stack(Model):
    """Decision trees on the features of frozen networks."""

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__(metadata)
        self.members = nn.ModuleList(map(Classifier, metadata.members))
        self.trees = Trees()

    def features(self, images: Tensor) -> Tensor:
        """Return (B, features): the inputs of each network's last layer, concatenated."""
        members: Sequence[Classifier] = self.members  # type: ignore[assignment]
        each = [member.network.forward_head(member.features(images), pre_logits=True) for member in members]
        return torch.cat([features.flatten(1) for features in each], dim=1).float()

    def forward(self, images: Tensor) -> RawOutputs:
        return (self.features(images),)

    def decode(self, outputs: RawOutputs) -> RawOutputs:
        sums = self.trees(outputs[0])
        return (sums.softmax(dim=1) if self.metadata.rule == "boosting" else sums,)


class Vote(Model):
    """A container of classifiers. Each has its own input size, so the predictor runs them one by one."""

    def __init__(self, metadata: ModelMetadata, members: Sequence[Model] = ()) -> None:
        super().__init__(metadata)
        self.voters = nn.ModuleList(members or map(create_model, metadata.members))

    def forward(self, images: Tensor) -> RawOutputs:
        raise TypeError("a vote is run through its voters")

    decode = forward  # type: ignore[assignment]
