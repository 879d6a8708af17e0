"""`torch.compile`, one segment at a time, so that a network's repeated blocks are compiled once."""

from collections.abc import Sequence

import torch
from torch import nn

from roaddet.core.errors import first_line

# Blocks of one class but other widths count as recompilations of one function.
_MOST_VARIANTS = 512


def compile_segments(segments: Sequence[nn.Module]) -> None:
    """Their parameters keep their names."""
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = _MOST_VARIANTS
    for segment in segments:
        segment.forward = torch.compile(segment.forward, dynamic=False)


def compiler_problem(device: torch.device) -> str | None:
    """Why `torch.compile` cannot work here. Cluster nodes and containers often have no C compiler."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # each missing tool fails in its own way
        return first_line(error)
    return None
