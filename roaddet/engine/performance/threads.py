"""Using fewer threads while other processes keep the cores busy.

Each kernel waits for its slowest thread, so one thread without a core holds up all the others.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

_SECONDS_BETWEEN_CHECKS = 2.0


@contextmanager
def adaptive_threads(enabled: bool) -> Iterator[Callable[[], None]]:
    """Yield a function to call between steps, which fits torch's thread count to the cores that are free."""
    most = torch.get_num_threads()
    checked_at, spare_before = time.monotonic(), _spare_core_seconds()

    def adapt() -> None:
        nonlocal checked_at, spare_before
        seconds = time.monotonic() - checked_at
        if enabled and seconds >= _SECONDS_BETWEEN_CHECKS:
            spare = _spare_core_seconds()
            free = round((spare - spare_before) / seconds)
            # With fewer than half, the run would give up its fair share of the machine.
            _use_threads(min(most, max(free, math.ceil(most / 2))))
            checked_at, spare_before = checked_at + seconds, spare

    try:
        yield adapt
    finally:
        _use_threads(most)


def _use_threads(count: int) -> None:
    if count != torch.get_num_threads():  # setting it empties oneDNN's cache of kernels
        torch.set_num_threads(count)


def _spare_core_seconds() -> float:
    """Return a running total of the time on our cores that no other process has used."""
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        cores = [times for index, times in enumerate(cores) if index in allowed]
    used_by_others = sum(times.user + times.system for times in cores) - time.process_time()
    return len(cores) * time.monotonic() - used_by_others
