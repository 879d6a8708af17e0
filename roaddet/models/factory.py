"""Building a model with random weights from its metadata."""

from typing import Literal

import torch

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.models.contract import Model
from roaddet.models.detection.dense_detector import DenseDetector
from roaddet.models.detection.losses import AlignedLoss
from roaddet.models.detection.network import DenseNetwork
from roaddet.models.families import family_of


@torch.random.fork_rng(devices=[])  # random first weights would use up the caller's random numbers
def create_model(metadata: ModelMetadata) -> Model:
    """Return a model that is ready for the tensors of a weights file."""
    model_class = family_of(metadata).model_class()
    return build_detector(metadata) if issubclass(model_class, DenseNetwork) else model_class(metadata)


def build_detector(
    metadata: ModelMetadata, loss: Literal["aligned", "focal"] = "aligned", drop_path: float = 0.0
) -> DenseDetector:
    """Return a detector with random weights. `loss` and `drop_path` matter only in training."""
    family = family_of(metadata)
    options = {"drop_path": drop_path} if "drop_path" in family.keys else {}
    network: DenseNetwork = family.model_class()(metadata, **options)
    criterion = AlignedLoss() if loss == "aligned" else network.published_loss
    if criterion is None:
        raise UserError(f"model.loss=focal matches anchors, and {metadata.architecture} has none.")
    return DenseDetector(network, metadata, criterion)
