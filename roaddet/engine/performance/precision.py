"""Choosing the number format of the forward pass."""

import torch

from roaddet.config.trainer import PrecisionName
from roaddet.core.errors import UserError

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def choose_precision(name: PrecisionName, device: torch.device) -> torch.dtype:
    if name == "fp16" and device.type != "cuda":
        raise UserError("trainer.precision=fp16 needs a CUDA GPU. Use auto, bf16 or fp32.")
    return _DTYPES[best_precision(device) if name == "auto" else name]


def best_precision(device: torch.device) -> PrecisionName:
    """Return bf16 where the hardware has it, fp16 on older GPUs, and else fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "mps":  # where 16 bits have been measured for neither speed nor accuracy
        return "fp32"
    # Without these instructions a CPU emulates bf16, more slowly than it runs fp32.
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A CUDA graph cannot hold on to cached casts.
    return torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=device.type == "cpu")
