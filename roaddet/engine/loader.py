"""Training batches. Every sample follows from the seed and its number, whoever loads it and when."""

import itertools
import math
import signal
import sys
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from roaddet.augment.sample import Sample
from roaddet.core.errors import UserError
from roaddet.core.signals import STOP_SIGNALS
from roaddet.data.images.pixels import PixelStore
from roaddet.engine.task import Transform
from roaddet.models.contract import Targets

_ORDER_STREAM, _AUGMENTATION_STREAM = 1, 2


class MicroBatch(NamedTuple):
    """As much of a batch as goes through the network at once."""

    images: Tensor  # (B, H, W, 3) uint8
    targets: Targets


@dataclass(frozen=True, eq=False)
class BatchPlan:
    """Which samples make up which step. An epoch's last batch is filled up from the epoch's start."""

    image_count: int
    batch_size: int
    micro_batches: int
    seed: int
    rank: int = 0
    world_size: int = 1
    weights: np.ndarray | None = None  # how often each image comes, relative to the others

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.image_count / self.batch_size)

    @property
    def samples_per_epoch(self) -> int:
        return self.steps_per_epoch * self.batch_size

    @property
    def largest_micro_batch(self) -> int:
        return math.ceil(self.batch_size / self.world_size / self.micro_batches)

    def sample_numbers(self, first_step: int) -> Iterator[list[int]]:
        """Yield the sample numbers of each of this rank's micro-batches, from `first_step` on."""
        for step in itertools.count(first_step):
            numbers = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
            for micro_batch in np.array_split(numbers[self.rank :: self.world_size], self.micro_batches):
                yield micro_batch.tolist()

    def image_of(self, sample_number: int) -> int:
        epoch, position = divmod(sample_number, self.samples_per_epoch)
        return int(_order(self, epoch)[position % self.image_count])


class TrainingImages(Dataset[MicroBatch | UserError]):
    """The training set, which gives a micro-batch for a list of sample numbers."""

    def __init__(self, store: PixelStore, augmentation: Transform, plan: BatchPlan) -> None:
        self.store = store
        self.augmentation = augmentation
        self.plan = plan

    def sample(self, number: int) -> Sample:
        rng = np.random.default_rng([self.plan.seed, _AUGMENTATION_STREAM, number])
        # The rest of a mosaic comes from the same epoch, whose order is at hand.
        first = number - number % self.plan.samples_per_epoch
        others = (self._source(first + int(rng.integers(self.plan.image_count))) for _ in itertools.count())
        return self.augmentation(self._source(number), rng, others)

    def _source(self, number: int) -> Sample:
        index = self.plan.image_of(number)
        record, pixels = self.store.records[index], self.store[index]
        factors = (pixels.shape[1] / record.width, pixels.shape[0] / record.height) * 2
        return Sample(pixels, record.boxes * factors, record.labels)

    def __getitem__(self, numbers: Sequence[int]) -> MicroBatch | UserError:
        try:
            return collate([self.sample(number) for number in numbers])
        except UserError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback

    def batches(
        self, first_step: int, workers: int, pin_memory: bool
    ) -> Generator[list[MicroBatch], None, None]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=self.plan.sample_numbers(first_step),
            num_workers=workers,
            pin_memory=pin_memory,
            worker_init_fn=_prepare_worker,
            # Forked workers share the cached images; spawned ones would each get a copy.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        )
        micro_batches = iter(loader)
        try:
            while True:
                batch = list(itertools.islice(micro_batches, self.plan.micro_batches))
                if errors := [micro_batch for micro_batch in batch if isinstance(micro_batch, UserError)]:
                    raise errors[0]
                yield batch
        finally:
            if workers:
                _end_workers(micro_batches)


def collate(samples: Sequence[Sample]) -> MicroBatch:
    box_counts = [len(sample.labels) for sample in samples]
    targets = Targets(
        boxes=torch.from_numpy(np.concatenate([sample.boxes for sample in samples])).float(),
        labels=torch.from_numpy(np.concatenate([sample.labels for sample in samples])),
        images=torch.from_numpy(np.repeat(np.arange(len(samples)), box_counts)),
    )
    return MicroBatch(torch.from_numpy(np.stack([sample.image for sample in samples])), targets)


@lru_cache(maxsize=2)
def _order(plan: BatchPlan, epoch: int) -> np.ndarray:
    rng = np.random.default_rng([plan.seed, _ORDER_STREAM, epoch])
    order = rng.permutation(plan.image_count)
    if plan.weights is None:
        return order
    # Evenly spaced picks: each image comes as often as its weight says, rounded up or down.
    ends = plan.weights[order].cumsum()
    picks = (np.arange(plan.image_count) + rng.random()) * ends[-1] / plan.image_count
    return rng.permutation(order[ends.searchsorted(picks)])


def _prepare_worker(_: int) -> None:
    # Terminals and Slurm signal every process, and the trainer needs its workers until it has saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(0)


def _end_workers(iterator: Any) -> None:
    """Kill the workers. They ignore SIGTERM, so one left running would hang the process as it exits."""
    iterator._shutdown_workers()
    for worker in iterator._workers:
        worker.kill()
