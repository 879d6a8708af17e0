"""Choosing where a model runs."""

import torch

from roaddet.core.errors import UserError


def choose_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one; otherwise `cpu`, `cuda` or `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"There is no device {name}: torch sees {torch.cuda.device_count()} GPUs. Use auto or cpu."
        )
    return device
