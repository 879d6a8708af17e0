"""A task's batches, loss and validation, on one rank's device."""

import statistics
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch

from roaddet.core.labelled import Record
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.loader import MicroBatch, TrainingImages
from roaddet.engine.performance.precision import autocast
from roaddet.engine.task import TrainingTask
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.metrics.scoring import Metrics
from roaddet.models.contract import Loss, Targets, Trainable

_MOST_TRIALS, _SECONDS_FOR_TRIALS = 6, 1.0


@dataclass
class TaskRunner:
    task: TrainingTask
    images: TrainingImages
    val: Sequence[Record]
    dist_ctx: DistributedContext
    dtype: torch.dtype
    workers: int = 0
    challenge_year: int | None = None

    def __post_init__(self) -> None:
        self._device = self.dist_ctx.device
        self._latest: list[Any] | None = None
        self.best_predictions: list[Any] | None = None  # None until a resumed run has improved

    @property
    def steps_per_epoch(self) -> int:
        return self.images.plan.steps_per_epoch

    def batches(self, first_step: int) -> Generator[list[MicroBatch], None, None]:
        """Yield the micro-batches of each step, endlessly. A step's data depends on its number alone."""
        return self.images.batches(first_step, self.workers, pin_memory=self._device.type == "cuda")

    def example_micro_batches(self) -> list[MicroBatch]:
        """Return the largest and the smallest micro-batch of a batch, loaded without workers."""
        with closing(self.images.batches(0, workers=0, pin_memory=False)) as batches:
            micro_batches = next(batches)
        return [micro_batches[0], micro_batches[-1]][: len(micro_batches)]

    def loss(self, model: Trainable, micro_batch: MicroBatch) -> Loss:
        images, *targets = (
            tensor.to(self._device, non_blocking=self._device.type == "cuda")
            for tensor in (micro_batch.images, *micro_batch.targets)
        )
        with autocast(self._device, self.dtype):
            outputs = model(images)
        return model.loss(outputs, Targets(*targets))

    def validate(self, model: Trainable, on_image: Callable[[], None] = lambda: None) -> Metrics:
        """Score the model, and store in it whatever was fitted on the validation set.

        Every rank calls `on_image` equally often, so that they can decide together in it.
        """
        share = self.dist_ctx.shard(self.val)
        own = self.task.predict_records(self._runtime(model), share, on_image)
        if len(share) < len(self.val) / self.dist_ctx.world_size:
            on_image()
        self._latest = self.dist_ctx.gather_shards(own)
        return self.task.score_and_fit(model, self.val, self._latest, self.challenge_year)

    def keep_as_best(self) -> None:
        """Keep the predictions of the latest validation, for the report."""
        self.best_predictions = self._latest

    def estimate_validation_seconds(self, model: Trainable) -> float:
        seconds = estimate_prediction_seconds(self.task, self._runtime(model), self.val)
        return seconds / self.dist_ctx.world_size

    def _runtime(self, model: Trainable) -> TorchRuntime:
        """Return the runtime to validate in.

        A GPU takes the precision and the batches of training, for which it has memory and kernels.
        A CPU keeps to float32, so that `evaluate` repeats its scores exactly.
        """
        if self._device.type == "cpu":
            return TorchRuntime(model)
        return TorchRuntime(model, self.dtype, self.images.plan.largest_micro_batch)


def estimate_prediction_seconds(
    task: TrainingTask, runtime: TorchRuntime, records: Sequence[Record]
) -> float:
    """Extrapolate from the median of a few batches: the first loads kernels, and any may be held up."""
    batch, times = records[: runtime.batch_size], list[float]()
    while len(times) < 2 or (len(times) < _MOST_TRIALS and sum(times[1:]) < _SECONDS_FOR_TRIALS):
        started = time.monotonic()
        task.predict_records(runtime, batch)
        times.append(time.monotonic() - started)
    return statistics.median_low(times[1:]) * len(records) / len(batch)
