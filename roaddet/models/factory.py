"""From an architecture's name to a model."""

from typing import Literal

import torch

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.models.assemblies import Stack, Vote
from roaddet.models.cascade import Cascade
from roaddet.models.classifier import Classifier
from roaddet.models.contract import Model
from roaddet.models.dense_detector import DenseDetector
from roaddet.models.efficientdet import EfficientDetNetwork
from roaddet.models.losses import AlignedLoss
from roaddet.models.network import DenseNetwork
from roaddet.models.retinanet import RetinaNetResNet50, RetinaNetVgg19
from roaddet.models.roadnet import SIZES, RoadNet
from roaddet.models.ssd import Ssd


@torch.random.fork_rng(devices=[])  # random first weights would use up the caller's random numbers
def build_model(metadata: ModelMetadata) -> Model:
    """Ready for the tensors of a weights file."""
    match metadata.architecture:
        case "stack":
            return Stack(metadata)
        case "vote":
            return Vote(metadata, list(map(build_model, metadata.members)))
        case "lbp_cascade":
            return Cascade(metadata)
    return Classifier(metadata) if metadata.task == "classification" else build_detector(metadata)


def build_detector(
    metadata: ModelMetadata, loss: Literal["aligned", "focal"] = "aligned", drop_path: float = 0.0
) -> DenseDetector:
    """A detector with random weights. `loss` and `drop_path` matter only in training."""
    network: DenseNetwork
    match metadata.architecture:
        case name if name in SIZES:
            network = RoadNet(metadata, drop_path)
        case "d0" | "d1" | "d2" | "d3" | "d4" | "d5" | "d6" | "d7":
            network = EfficientDetNetwork(metadata, drop_path)
        case "retinanet_resnet50":
            network = RetinaNetResNet50(metadata, drop_path)
        case "retinanet_vgg19":
            network = RetinaNetVgg19(metadata)
        case "ssd_mobilenet":
            network = Ssd(metadata, drop_path)
        case unknown:
            raise UserError(f"This version of roaddet has no model called {unknown!r}. Upgrade roaddet.")
    criterion = AlignedLoss() if loss == "aligned" else network.published_loss
    if criterion is None:
        raise UserError(f"model.loss=focal matches anchors, and {metadata.architecture} has none.")
    return DenseDetector(network, metadata, criterion)
