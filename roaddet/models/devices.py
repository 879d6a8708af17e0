"""Choosing where a model runs."""

import re
from functools import cache
from typing import Literal

import torch

from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.gpus import is_cpu_job
from roaddet.core.schema import DEVICE_CHOICES, DEVICE_NAMES
from roaddet.models.cuda_support import cuda_problem

_log_once = cache(log)


def choose_device(name: str) -> torch.device:
    """Return the device that `name` means. `auto` is a GPU if torch can use one, and otherwise the CPU."""
    if not re.fullmatch(DEVICE_NAMES, name):
        raise UserError(f"device={name}: should be {DEVICE_CHOICES}.")
    if name == "auto":
        return _best_device()
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("There is no device mps: it needs a Mac with Apple silicon. Use auto or cpu.")
    if device.type == "cuda":
        if problem := cuda_problem([device.index or 0]):
            raise UserError(f"Cannot use device {name}. {problem}")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (device.index or 0) >= count:
            raise UserError(
                f"There is no device {name}: torch sees {counted(count, 'GPU')}. Use auto or cpu."
            )
    return device


def require_usable_gpus(device_name: str, devices: int | Literal["auto"] = "auto") -> None:
    """Refuse a training that is meant for GPUs which torch cannot use. On the CPU it could take weeks."""
    if device_name == "cuda" or (device_name == "auto" and not is_cpu_job()):
        count = torch.cuda.device_count() if devices == "auto" else devices
        if problem := cuda_problem(range(count)):
            raise UserError(f"{problem}\nTo train on the CPU instead, pass trainer.device=cpu.")
    choose_device(device_name)


def process_count(device_name: str, devices: int | Literal["auto"]) -> int:
    """Return how many processes to train with on one node: by default, one for each visible GPU."""
    require_usable_gpus(device_name, devices)
    device = choose_device(device_name)
    each_has_a_gpu = device.type == "cuda" and device.index is None
    if devices == "auto":
        return torch.cuda.device_count() if each_has_a_gpu else 1
    if each_has_a_gpu and devices > torch.cuda.device_count():
        raise UserError(
            f"trainer.devices={devices}, but torch sees {counted(torch.cuda.device_count(), 'GPU')}. "
            "To share one, pass trainer.device=cuda:0."
        )
    if device.type == "mps" and devices > 1:
        raise UserError(
            f"trainer.devices={devices}, but Apple's GPU trains in one process. "
            "Leave the key out, or pass trainer.device=cpu."
        )
    return devices


def seed_device(device: torch.device, seed: int) -> None:
    """Seed one device. `torch.manual_seed` would also queue a call for each backend that is not in use."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)


def memory_limit(device: torch.device) -> float:
    """Return the bytes of a GPU that this process may use."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    share = torch.cuda.get_per_process_memory_fraction(device.index)
    return share * torch.cuda.get_device_properties(device).total_memory


def _best_device() -> torch.device:
    if problem := cuda_problem([0]):
        _log_once(f"Running on the CPU. {problem}")
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
