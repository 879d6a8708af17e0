"""Kernels fitted to a run's shapes: compiled by `torch.compile`, or chosen by cuDNN's trials."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from roaddet.core.errors import first_line

# Blocks of one class but other widths count as recompilations of one function.
_MOST_VARIANTS = 512


def compile_blocks(blocks: Sequence[nn.Module]) -> None:
    """One at a time, so that repeated blocks are compiled once. Their parameters keep their names."""
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = _MOST_VARIANTS
    torch._dynamo.config.optimize_ddp = False  # gradients are exchanged between the blocks anyway
    for block in blocks:
        block.forward = torch.compile(block.forward, dynamic=False)


def compiler_problem(device: torch.device) -> str | None:
    """Why `torch.compile` cannot work here. Cluster nodes and containers often have no C compiler."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # each missing tool fails in its own way
        return first_line(error)
    return None


@contextmanager
def autotuning(wanted: bool) -> Iterator[None]:
    """cuDNN times its kernels for each new convolution. A caller who has asked torch for that keeps it."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = before or wanted
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
