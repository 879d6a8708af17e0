"""What the suites share: their input, fresh processes, and the table that each gives."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.core.labelled import Record
from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.data.reading import read_dataset

ROOT = Path(__file__).parents[1]
CLASSES = ("D00", "D10", "D20", "D40")
# The seven of the road-damage paper's D0, for roaddet and effdet alike.
RATIOS = ((0.6, 1.6), (0.8, 1.2), (1.0, 1.0), (1.2, 0.8), (1.5, 0.7), (1.9, 0.5), (2.5, 0.4))


@dataclass(frozen=True)
class Bench:
    data: Path  # laid out as ROADDET_TEST_DATA is
    scratch: Path
    device: str  # cpu or cuda
    ultralytics_python: Path
    dataset: str = "china"

    def on(self, dataset: str) -> "Bench":
        return replace(self, dataset=dataset)

    def records(self, part: str) -> Sequence[Record]:
        return read_dataset(self.data / self.dataset / part, CLASSES).records

    def run(self, *arguments: object) -> None:
        """Run Python with these arguments, and a cache that starts out empty."""
        environment = os.environ | {"XDG_CACHE_HOME": str(self.scratch / "cache"), "HF_HOME": HF_HOME}
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)

    @property
    def data_keys(self) -> dict[str, Any]:
        """The `data.` keys of `train`."""
        folder = self.data / self.dataset
        return {"train": folder / "train", "val": folder / "val", "classes": list(CLASSES)}


def metadata_for(model: str) -> ModelMetadata:
    """The model at its default size for square images, for four classes."""
    settings = load_settings("train", TrainSettings, [f"model={model}"]).model
    anchors = AnchorShapes(ratios=((1.0, 1.0),) * settings.anchors.count, scale=4)
    return ModelMetadata(
        architecture=model,
        classes=CLASSES,
        image_size=settings.square_side or settings.image_size,
        mean=(0.5, 0.5, 0.5),
        std=(0.25, 0.25, 0.25),
        anchors=anchors if settings.family.has_anchors else None,
    )


class Table:
    """Prints each row as it is measured."""

    def __init__(self, *columns: str) -> None:
        self._lines: list[str] = []
        self.add(*columns)
        self._lines.append("|" + "---|" * len(columns))

    def add(self, *cells: object) -> None:
        self._lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(self._lines[-1], flush=True)

    def __str__(self) -> str:
        return "\n".join(self._lines)


def in_fresh_process[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` in a new process, so that no contender inherits caches or allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes(device: str = "cpu") -> float:
    """The most memory that this process has held."""
    if device == "cuda":
        import torch

        return torch.cuda.max_memory_reserved() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def seconds_of(work: Callable[[], object], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return times


def steps_a_second(steps: Iterable[object], warm_up: int, timed: int) -> float:
    """Return the rate of `timed` steps after `warm_up`. Each item of `steps` is one finished step."""
    for number, _ in enumerate(steps, start=1):
        if number == warm_up:
            started = time.perf_counter()
        if number == warm_up + timed:
            break
    return timed / (time.perf_counter() - started)
