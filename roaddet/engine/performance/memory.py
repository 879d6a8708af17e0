"""Fitting a batch into memory, by splitting it and by gradient checkpointing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from roaddet.core.resources import usable_memory
from roaddet.engine.performance.precision import autocast
from roaddet.models.devices import memory_limit

# The backward pass, the loss and fragmentation come on top of the saved activations.
# On an H100, D7 reserved 1.03 times its estimate, and D0 with CUDA graphs 1.16 times.
_ACTIVATION_MARGIN = 1.3
_GRAPH_MARGIN = 1.2
# Gradients, DDP's buckets, two optimiser moments and the EMA.
_COPIES_OF_WEIGHTS = 5
_USABLE_SHARE = {"cuda": 0.9, "cpu": 0.55, "mps": 0.7}  # Apple's GPU shares its memory with the loader
# Checkpointing costs a second forward pass, which is worth it to give batch norm more than one image.
_FEWEST_IMAGES_AT_ONCE = 2


@dataclass(frozen=True)
class ActivationBytes:
    """The peak memory that the backward pass of one image needs."""

    plain: int
    checkpointed: int


def measure_activations(
    model: nn.Module, blocks: Sequence[nn.Module], image: Tensor, dtype: torch.dtype
) -> ActivationBytes:
    """Count what a forward pass over `image`, (1, H, W, 3), would keep, while keeping none of it."""
    saved = inputs = 0
    starts: list[int] = []
    inside_blocks: list[int] = [0]

    def count(tensor: Tensor) -> None:
        nonlocal saved
        saved += tensor.nbytes

    def enter(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        nonlocal inputs
        inputs += sum(t.nbytes for t in (arguments[0] if isinstance(arguments[0], list) else arguments))
        starts.append(saved)

    hooks = [block.register_forward_pre_hook(enter) for block in blocks]
    hooks += [b.register_forward_hook(lambda *_: inside_blocks.append(saved - starts.pop())) for b in blocks]
    was_training = model.training
    model.eval()  # leaves the batch-norm statistics alone
    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: image), autocast(image.device, dtype):
        model(image)
    model.train(was_training)
    for hook in hooks:
        hook.remove()
    return ActivationBytes(saved, saved - sum(inside_blocks) + inputs + max(inside_blocks))


def room_for_activations(model: nn.Module, device: torch.device, processes: int) -> float:
    """Return the bytes of activations for each of `processes` that share `device`."""
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        memory = min(free + reusable, memory_limit(device))
    elif device.type == "mps":
        memory = memory_limit(device)
    else:
        # Not what is free now: to resume exactly, a run must split alike whenever it is started.
        memory = usable_memory()
    weights = sum(parameter.nbytes for parameter in model.parameters())
    return _USABLE_SHARE[device.type] * memory / processes - _COPIES_OF_WEIGHTS * weights


def leaves_room_to_validate(images: int, needs: ActivationBytes, room: float) -> bool:
    """Whether `images` can be predicted while the activations of as many are held."""
    return room > images * (_GRAPH_MARGIN * needs.plain + needs.checkpointed)


def fit_batch(
    images: int,
    needs: ActivationBytes,
    room: float,
    micro_batches: int | Literal["auto"],
    checkpointing: bool | Literal["auto"],
) -> tuple[int, bool]:
    """Return the fewest micro-batches that fit `images`, and whether to use gradient checkpointing."""
    if checkpointing == "auto":
        fewest = min(images, _FEWEST_IMAGES_AT_ONCE)
        at_once = fewest if micro_batches == "auto" else math.ceil(images / micro_batches)
        checkpointing = room < _ACTIVATION_MARGIN * needs.plain * at_once
    if micro_batches == "auto":
        per_image = _ACTIVATION_MARGIN * (needs.checkpointed if checkpointing else needs.plain)
        micro_batches = math.ceil(images / max(1, room // per_image))
    return micro_batches, checkpointing
