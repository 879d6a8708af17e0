"""Grad-CAM (Selvaraju et al. 2017) and feature maps of a classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from roaddet.models.classification.classifier import Classifier

_MAPS_SHOWN = 6


@dataclass(frozen=True)
class Explanation:
    """Maps from 0 to 1, each at its layer's own size."""

    heat: np.ndarray  # where the evidence for the chosen class lies
    first_maps: np.ndarray  # the channels of the first convolution that vary most
    last_maps: np.ndarray


def explain(model: Classifier, pixels: np.ndarray) -> Explanation | None:
    """Compute the maps for `pixels` of the input size. A network without them, such as a ViT, gives None."""
    first: list[torch.Tensor] = []
    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    hooks = [
        each.register_forward_hook(lambda *call: first.append(call[2].clone())) for each in convolutions[:1]
    ]
    with torch.no_grad():
        features = model.features(torch.tensor(pixels[None], device=model.device))
    for hook in hooks:
        hook.remove()
    if getattr(features, "ndim", 0) != 4 or not first:
        return None
    logits = model.network.forward_head(features.requires_grad_())[0]
    # Against the other classes, as only differences of logits decide.
    (gradient,) = torch.autograd.grad(logits.max() - logits.mean(), features)
    maps, gradient = features[0].detach(), gradient[0]
    if getattr(model.network, "output_fmt", None) == "NHWC":
        maps, gradient = maps.permute(2, 0, 1), gradient.permute(2, 0, 1)
    heat = (maps * gradient.mean(dim=(1, 2), keepdim=True)).sum(dim=0).relu()
    return Explanation(
        (heat / heat.max().clamp(min=1e-12)).cpu().numpy(), _most_varied(first[0][0]), _most_varied(maps)
    )


def _most_varied(maps: torch.Tensor) -> np.ndarray:
    chosen = maps[maps.flatten(1).std(dim=1, correction=0).argsort(descending=True)[:_MAPS_SHOWN]]
    chosen = chosen - chosen.amin(dim=(1, 2), keepdim=True)
    return (chosen / chosen.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)).cpu().numpy()
