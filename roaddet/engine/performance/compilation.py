"""Kernels fitted to a run's shapes: compiled by `torch.compile`, or chosen by cuDNN's trials."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from roaddet.core.errors import first_line

# Blocks of one class but other widths count as recompilations of one function.
_MOST_VARIANTS = 512


def compile_blocks(blocks: Sequence[nn.Module]) -> None:
    """Compile each block alone, so that repeated ones are compiled once. Parameters keep their names."""
    torch.compiler.config.recompile_limit = torch.compiler.config.accumulated_recompile_limit = _MOST_VARIANTS
    torch._dynamo.config.optimize_ddp = False  # gradients are exchanged between the blocks anyway
    for block in blocks:
        # Inductor's own launcher holds the GIL while it waits, which would silence the watchdog's heartbeat.
        block.forward = torch.compile(
            block.forward, dynamic=False, options={"use_static_cuda_launcher": False}
        )


def compiler_problem(device: torch.device) -> str | None:
    """Return why `torch.compile` cannot work, if so. Cluster nodes often have no C compiler."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # each missing tool fails in its own way
        return first_line(error)
    return None


@contextmanager
def autotuning(wanted: bool) -> Iterator[None]:
    """Turn on `cudnn.benchmark` if `wanted`. A caller who has turned it on keeps it."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = before or wanted
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
