"""The steps that a timed run takes alone, and beside processes that keep every core busy."""

import csv
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.harness import CLASSES, Bench, Table, seconds_of
from roaddet.core.resources import usable_cores


def measure(bench: Bench) -> Table:
    table = Table("Busy processes", "Steps", "Share", "Seconds")
    alone = None
    for count in (0, usable_cores()):
        with _busy_processes(count):
            steps, seconds = _timed_run(bench, f"beside-{count}")
        alone = alone or steps
        table.add(count, steps, f"{steps / alone:.0%}", f"{seconds:.0f}")
    return table


def _timed_run(bench: Bench, name: str) -> tuple[int, float]:
    out = bench.scratch / name
    keys = [f"data.{part}={bench.data / 'china' / part}" for part in ("train", "val")]
    keys += [f"data.classes=[{','.join(CLASSES)}]", "trainer.minutes=1.5", f"out={out}"]
    (seconds,) = seconds_of(lambda: bench.run("-m", "roaddet", "train", *keys), 1)
    *_, last = csv.DictReader((out / "history.csv").read_text(encoding="utf-8").splitlines())
    return int(last["step"]), seconds


@contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield
