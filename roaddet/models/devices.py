"""Choosing where a model runs."""

import re
from typing import Literal

import torch

from roaddet.core.console import counted
from roaddet.core.errors import UserError
from roaddet.core.schema import DEVICE_NAMES


def choose_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one; otherwise `cpu`, `cuda` or `cuda:N`."""
    if not re.fullmatch(DEVICE_NAMES, name):
        raise UserError(f"device={name}: should be auto, cpu, cuda or cuda:N.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"There is no device {name}: torch sees {torch.cuda.device_count()} GPUs. Use auto or cpu."
        )
    return device


def process_count(device_name: str, devices: int | Literal["auto"]) -> int:
    """How many processes to train with on one node: by default, one for each visible GPU."""
    device = choose_device(device_name)
    each_has_a_gpu = device.type == "cuda" and device.index is None
    if devices == "auto":
        return torch.cuda.device_count() if each_has_a_gpu else 1
    if each_has_a_gpu and devices > torch.cuda.device_count():
        raise UserError(
            f"trainer.devices={devices}, but torch sees {counted(torch.cuda.device_count(), 'GPU')}. "
            "To share one, pass trainer.device=cuda:0."
        )
    return devices


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` for one device. It would also queue a call for each backend that is not in use."""
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def memory_limit(device: torch.device) -> float:
    """The bytes of a GPU that this process may use."""
    share = torch.cuda.get_per_process_memory_fraction(device.index)
    return share * torch.cuda.get_device_properties(device).total_memory
