"""From an architecture's name to a detector."""

from typing import Literal

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.models.anchor_detector import AnchorDetector
from roaddet.models.anchor_network import AnchorNetwork
from roaddet.models.efficientdet import EfficientDetNetwork
from roaddet.models.losses import AlignedLoss
from roaddet.models.retinanet import RetinaNetResNet50, RetinaNetVgg19


def build_detector(
    metadata: ModelMetadata, loss: Literal["aligned", "focal"] = "aligned", drop_path: float = 0.0
) -> AnchorDetector:
    """A detector with random weights. `loss` and `drop_path` matter only in training."""
    network: AnchorNetwork
    match metadata.architecture:
        case "d0" | "d1" | "d2" | "d3" | "d4" | "d5" | "d6" | "d7":
            network = EfficientDetNetwork(metadata, drop_path)
        case "retinanet_resnet50":
            network = RetinaNetResNet50(metadata)
        case "retinanet_vgg19":
            network = RetinaNetVgg19(metadata)
        case unknown:
            raise UserError(f"This version of roaddet has no model called {unknown!r}. Upgrade roaddet.")
    return AnchorDetector(network, metadata, AlignedLoss() if loss == "aligned" else network.published_loss)
