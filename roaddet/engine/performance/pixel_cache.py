"""Decoding the training images once for each node, into memory that its ranks and their workers share."""

import mmap
import os
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from roaddet.core.files import writing_to
from roaddet.core.resources import usable_memory
from roaddet.data.images.pixels import PixelStore
from roaddet.engine.distributed.context import DistributedContext

_BYTES_PER_RANK = 4 * 2**30
_MOST_OF_MEMORY = 0.25
# The loaders' batches pass through the same file system.
_MOST_OF_SHARED_SPACE = 0.5


def default_cache_gb(dist_ctx: DistributedContext) -> float:
    _, neighbours = _shared_folder(dist_ctx)
    return min(_BYTES_PER_RANK * len(neighbours), _MOST_OF_MEMORY * usable_memory()) / 2**30


def share_cache(store: PixelStore, gigabytes: float, dist_ctx: DistributedContext) -> list[int]:
    """Give `store` its node's cache. Returns the indices of the images that this rank reads.

    The ranks of each node divide the images that the cache holds, and all ranks divide the rest.
    """
    folder, neighbours = _shared_folder(dist_ctx)
    limit = gigabytes * 2**30
    if len(neighbours) > 1:
        limit = min(limit, _MOST_OF_SHARED_SPACE * shutil.disk_usage(folder).free)
    # A tensor, which reaches spawned workers without a copy for each.
    cached = store.open_cache(
        min(dist_ctx.all_gather(limit)), lambda size: _allocate(size, folder, neighbours, dist_ctx)
    )
    own = range(neighbours.index(dist_ctx.rank), cached, len(neighbours))
    return [*own, *dist_ctx.shard(range(cached, len(store.records)))]


def _shared_folder(dist_ctx: DistributedContext) -> tuple[Path, list[int]]:
    """Return the folder for shared memory, and the ranks that see the same one."""
    folder = Path("/dev/shm") if os.access("/dev/shm", os.W_OK) else Path(tempfile.gettempdir())
    # Containers may have one host name, and a /dev/shm each.
    return folder, dist_ctx.neighbours(folder.stat().st_dev)


def _allocate(size: int, folder: Path, neighbours: list[int], dist_ctx: DistributedContext) -> torch.Tensor:
    """Return `size` zero bytes. Their file is unlinked at once, so that a killed job leaves nothing."""
    is_shared = len(neighbours) > 1
    creates = is_shared and dist_ctx.rank == neighbours[0]
    with (
        writing_to(folder),
        tempfile.NamedTemporaryFile(dir=folder, prefix="roaddet-") if creates else nullcontext() as file,
    ):
        if file:
            file.truncate(size)
        name = dist_ctx.all_gather(file and file.name)[neighbours[0]]
        memory = _map(name, size) if name else np.zeros(size, np.uint8)
        dist_ctx.all_gather(None)
    return torch.frombuffer(memory, dtype=torch.uint8)


def _map(name: str, size: int) -> mmap.mmap:
    # Windows opens a file that is to be deleted on closing only for others who agree to that.
    with os.fdopen(os.open(name, os.O_RDWR | getattr(os, "O_TEMPORARY", 0)), "r+b") as file:
        return mmap.mmap(file.fileno(), size)
