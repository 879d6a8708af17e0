"""Teaching a detector or a classifier: its batches, its loss and its scores."""

import statistics
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from roaddet.core.labelled import Record
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.loader import MicroBatch, TrainingImages
from roaddet.engine.performance.precision import autocast
from roaddet.inference.class_predictor import ClassPredictor
from roaddet.inference.predictor import Predictor
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.metrics.classification import score_classes
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.models.contract import Loss, Model, Targets, Trainable

_MOST_TRIALS, _SECONDS_FOR_TRIALS = 6, 1.0


class ImageTask:
    def __init__(
        self,
        images: TrainingImages,
        val: Sequence[Record],
        dist_ctx: DistributedContext,
        dtype: torch.dtype,
        workers: int = 0,
        challenge_year: int | None = None,
    ) -> None:
        self._images = images
        self._val = val
        self._dist_ctx = dist_ctx
        self._device = dist_ctx.device
        self._dtype = dtype
        self._workers = workers
        self._challenge_year = challenge_year
        self._latest: list[Any] | None = None
        self.best_predictions: list[Any] | None = None  # None until a resumed run has improved

    @property
    def steps_per_epoch(self) -> int:
        return self._images.plan.steps_per_epoch

    def batches(self, first_step: int) -> Generator[list[MicroBatch], None, None]:
        return self._images.batches(first_step, self._workers, pin_memory=self._device.type == "cuda")

    def example_micro_batches(self) -> list[MicroBatch]:
        """The largest and the smallest micro-batch of a batch, loaded without workers."""
        with closing(self._images.batches(0, workers=0, pin_memory=False)) as batches:
            micro_batches = next(batches)
        return [micro_batches[0], micro_batches[-1]][: len(micro_batches)]

    def loss(self, model: Trainable, micro_batch: MicroBatch) -> Loss:
        images, *targets = (
            tensor.to(self._device, non_blocking=self._device.type == "cuda")
            for tensor in (micro_batch.images, *micro_batch.targets)
        )
        with autocast(self._device, self._dtype):
            outputs = model(images)
        return model.loss(outputs, Targets(*targets))

    def validate(self, model: Trainable, on_image: Callable[[], None] = lambda: None) -> Metrics:
        share = self._dist_ctx.shard(self._val)
        own = predict_records(self._runtime(model), share, on_image)
        if len(share) < len(self._val) / self._dist_ctx.world_size:
            on_image()
        self._latest = self._dist_ctx.gather_shards(own)
        return score_and_fit(model, self._val, self._latest, self._challenge_year)

    def keep_as_best(self) -> None:
        self.best_predictions = self._latest

    def estimate_validation_seconds(self, model: Trainable) -> float:
        return estimate_prediction_seconds(self._runtime(model), self._val) / self._dist_ctx.world_size

    def _runtime(self, model: Trainable) -> TorchRuntime:
        """A GPU validates in the precision and the batches of training, for which it has memory and kernels.

        A CPU keeps to float32, so that `evaluate` repeats its scores exactly.
        """
        if self._device.type == "cpu":
            return TorchRuntime(model)
        return TorchRuntime(model, self._dtype, self._images.plan.largest_micro_batch)


def predict_records(
    runtime: TorchRuntime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
) -> list[Any]:
    """A detector's detections, or a classifier's probabilities."""
    kind = Predictor if runtime.metadata.task == "detection" else ClassPredictor
    return kind(runtime).predict_records(records, on_image)


def estimate_prediction_seconds(runtime: TorchRuntime, records: Sequence[Record]) -> float:
    """Extrapolate from the median of a few batches: the first loads kernels, and any may be held up."""
    batch, times = records[: runtime.batch_size], list[float]()
    while len(times) < 2 or (len(times) < _MOST_TRIALS and sum(times[1:]) < _SECONDS_FOR_TRIALS):
        started = time.monotonic()
        predict_records(runtime, batch)
        times.append(time.monotonic() - started)
    return statistics.median_low(times[1:]) * len(records) / len(batch)


def score_and_fit(model: Model, val: Sequence[Record], answers: Sequence[Any], year: int | None) -> Metrics:
    """A detector keeps the thresholds that suit these images."""
    if model.metadata.task == "classification":
        truths = np.concatenate([patch.labels for patch in val])
        return score_classes(truths, np.stack(answers), model.metadata.classes)
    thresholds = fit_thresholds(match_all(val, answers))
    model.metadata = model.metadata.model_copy(update={"thresholds": thresholds})
    return score(val, answers, thresholds, year)
