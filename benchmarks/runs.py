"""Timing the inside of a real `roaddet.train`."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

import roaddet
from benchmarks.harness import Bench, peak_gigabytes
from roaddet.core.console import silenced
from roaddet.engine.task_runner import TaskRunner


@dataclass
class LoopTiming:
    start_up: float = 0.0  # seconds from the call to the first batch
    steps_a_second: float = 0.0
    loading_share: float = 0.0  # of the timed steps, spent waiting for batches
    gigabytes: float = 0.0


class _Enough(Exception):
    pass


def time_loop(bench: Bench, warm_up: int, steps: int, *arguments: str, **keywords: Any) -> LoopTiming:
    """Train with these keys, and stop after `warm_up` untimed and `steps` timed steps."""
    timing, called, plain_batches = LoopTiming(), time.perf_counter(), TaskRunner.batches

    def now() -> float:
        torch.get_device_module(bench.device).synchronize()
        return time.perf_counter()

    def timed_batches(task: TaskRunner, first_step: int) -> Iterator[Any]:
        timing.start_up = now() - called
        with closing(plain_batches(task, first_step)) as batches:
            for _ in range(warm_up):
                yield next(batches)
            started, waited = now(), 0.0
            for _ in range(steps):
                asked = time.perf_counter()
                batch = next(batches)
                waited += time.perf_counter() - asked
                yield batch
            seconds = now() - started
        timing.steps_a_second, timing.loading_share = steps / seconds, waited / seconds
        timing.gigabytes = peak_gigabytes(bench.device)
        raise _Enough

    length = "trainer.epochs=50", "trainer.val_every=50"
    with silenced(True), mock.patch.object(TaskRunner, "batches", timed_batches), suppress(_Enough):
        roaddet.train(*length, *arguments, **keywords, out=tempfile.mkdtemp(dir=bench.scratch))
    return timing
