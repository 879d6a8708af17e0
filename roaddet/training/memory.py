"""Splitting a batch into pieces that fit in memory."""

import math

import psutil
import torch
from torch import Tensor, nn

from roaddet.training.precision import autocast

# The backward pass, the loss and fragmentation come on top of the saved activations.
_ACTIVATION_MARGIN = 1.5
# Weights, their average, gradients and two optimiser moments.
_COPIES_OF_WEIGHTS = 5
_USABLE_SHARE = {"cuda": 0.85, "cpu": 0.6}


def activation_bytes(model: nn.Module, images: Tensor, dtype: torch.dtype) -> int:
    """What a forward pass over `images` would keep for the backward pass. Measuring keeps none of it."""
    total = 0

    def count(tensor: Tensor) -> None:
        nonlocal total
        total += tensor.nbytes

    was_training = model.training
    model.eval()  # leaves the batch-norm statistics alone
    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: images), autocast(images.device, dtype):
        model(images)
    model.train(was_training)
    return total


def pieces_to_fit(model: nn.Module, image: Tensor, dtype: torch.dtype, batch_size: int) -> int:
    """The fewest pieces that a batch of images like `image`, (1, H, W, 3), must be split into."""
    device = image.device
    # The total, not what is free now: the same run should split alike whenever it is started.
    memory = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    weights = sum(parameter.nbytes for parameter in model.parameters())
    room = _USABLE_SHARE[device.type] * memory - _COPIES_OF_WEIGHTS * weights
    images_at_once = room // (_ACTIVATION_MARGIN * activation_bytes(model, image, dtype))
    return math.ceil(batch_size / max(1, images_at_once))
