"""The distributed context: the ranks that train one model. A single process needs no launcher."""

import itertools
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from roaddet.core.errors import Interrupted, JobFailed, describe_failure, first_line
from roaddet.core.launch_env import LaunchEnv
from roaddet.core.signals import handling
from roaddet.engine.distributed.watchdog import Watchdog
from roaddet.models.devices import choose_device, require_usable_gpus

# The others wait while the main rank indexes the data or downloads weights. The watchdog finds dead ranks.
_COLLECTIVE_TIMEOUT = timedelta(hours=2)
_RENDEZVOUS_TIMEOUT = timedelta(minutes=10)
_contexts_created = itertools.count()


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    local_world_size: int = 1
    ranks_on_device: int = 1
    # For tensors on `device`. Decisions and objects go through the default group, which is always gloo.
    device_group: Any = None

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone writes files and prints."""
        return self.rank == 0

    @property
    def is_distributed(self) -> bool:
        """Whether there is a process group. A single rank may have one too."""
        return self.world_size > 1 or self.device_group is not None

    def shard[Value](self, items: Sequence[Value]) -> Sequence[Value]:
        return items[self.rank :: self.world_size]

    def gather_shards[Value](self, own: Sequence[Value]) -> list[Value]:
        """Undo `shard`: return the items of all ranks, in their original order."""
        shards = self.all_gather(own)
        places = (divmod(index, self.world_size) for index in range(sum(map(len, shards))))
        return [shards[rank][position] for position, rank in places]

    def all_gather[Value](self, value: Value) -> list[Value]:
        values = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value)
        return values

    def neighbours(self, resource: object) -> list[int]:
        """Return the ranks on this node that name the same `resource`, this one included."""
        place = socket.gethostname(), resource
        return [rank for rank, other in enumerate(self.all_gather(place)) if other == place]

    def broadcast[Value](self, value: Value) -> Value:
        """Return the main rank's `value`, on every rank."""
        holder = [value]
        if self.world_size > 1:
            dist.broadcast_object_list(holder)
        return holder[0]

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the largest of each value over all ranks, which for booleans is "any"."""
        if self.world_size == 1:
            return list(values)
        packed = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(packed, dist.ReduceOp.MAX)
        return packed.tolist()

    @torch.no_grad()
    def all_reduce_sum(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all ranks, in one message."""
        if self.is_distributed:
            packed = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(packed, group=self.device_group)
            sums = packed.split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(list(tensors), [s.view_as(t) for s, t in zip(sums, tensors, strict=True)])

    @torch.no_grad()
    def broadcast_tensors(self, tensors: Sequence[Tensor]) -> None:
        """Replace each floating-point tensor by the main rank's."""
        floats = [tensor for tensor in tensors if tensor.is_floating_point()]
        if floats:
            if not self.is_main:
                torch._foreach_zero_(floats)
            self.all_reduce_sum(floats)


@contextmanager
def init_distributed(launch_env: LaunchEnv, device_name: str) -> Iterator[DistributedContext]:
    """Join the process group. If one rank fails, the others raise `JobFailed` with its error."""
    rank, world_size = launch_env.rank, launch_env.world_size
    try:
        store, _, _ = next(
            dist.rendezvous(launch_env.rendezvous, rank, world_size, timeout=_RENDEZVOUS_TIMEOUT)
        )
    except dist.DistError as error:
        raise JobFailed(
            f"Rank {rank} of {world_size} did not meet the others at {launch_env.rendezvous}: "
            f"{first_line(error)}.\n"
            "Every task must run this command and reach that address. MASTER_ADDR and MASTER_PORT change it."
        ) from None
    # torchrun keeps one store through all its restarts.
    store = dist.PrefixStore(
        f"roaddet/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_contexts_created)}", store
    )
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=world_size, timeout=_COLLECTIVE_TIMEOUT
    )
    # NCCL's first collective waits for the main rank's id under the store's timeout, not under its group's.
    store.set_timeout(_COLLECTIVE_TIMEOUT)
    watchdog = Watchdog(store.clone(), rank, world_size)
    try:
        yield _build_context(launch_env, device_name)
    except Interrupted:
        # All ranks stop at the same step. A second signal must not end one while the main rank saves.
        with handling(lambda _: None):
            _shut_down(watchdog)
        raise
    except Exception as error:
        failure = describe_failure(error, f"Rank {rank}")
        first_failure = watchdog.report(failure)
        if first_failure != failure:
            raise JobFailed(first_failure) from None
        raise
    else:
        _shut_down(watchdog)


def _build_context(launch_env: LaunchEnv, device_name: str) -> DistributedContext:
    require_usable_gpus(device_name)
    device = choose_device(device_name)
    gpu = None
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", launch_env.local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
        gpu = str(torch.cuda.get_device_properties(device).uuid)
    place = socket.gethostname(), gpu
    places = DistributedContext(device, launch_env.rank, launch_env.world_size).all_gather(place)
    # NCCL cannot put two ranks on one GPU. gloo can, more slowly.
    use_nccl = gpu is not None and len(set(places)) == len(places) and dist.is_nccl_available()
    return DistributedContext(
        device,
        launch_env.rank,
        launch_env.world_size,
        local_world_size=sum(host == place[0] for host, _ in places),
        ranks_on_device=places.count(place),
        device_group=dist.new_group(backend="nccl", timeout=_COLLECTIVE_TIMEOUT) if use_nccl else None,
    )


def _shut_down(watchdog: Watchdog) -> None:
    dist.barrier()  # launchers end all ranks when one exits, and the main rank may still be saving
    watchdog.stop()
    dist.barrier()  # the store may live in the main rank, so it must outlast every watchdog
    dist.destroy_process_group()
