"""Choosing the number format of the forward pass."""

import torch

from roaddet.config.trainer import PrecisionName
from roaddet.core.errors import UserError

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def choose_precision(name: PrecisionName, device: torch.device) -> torch.dtype:
    """Return the dtype. `auto` is bf16 where the hardware has it, fp16 on older GPUs, and else fp32."""
    if name == "fp16" and device.type != "cuda":
        raise UserError("trainer.precision=fp16 needs a CUDA GPU. Use auto, bf16 or fp32.")
    if name != "auto":
        return _DTYPES[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":  # where 16 bits have been measured for neither speed nor accuracy
        return torch.float32
    # Without these instructions a CPU emulates bf16, more slowly than it runs fp32.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A CUDA graph cannot hold on to cached casts.
    return torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=device.type == "cpu")
