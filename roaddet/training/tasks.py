"""Teaching a detector or a classifier: its batches, its loss and its scores."""

import statistics
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from roaddet.core.labelled import Record
from roaddet.inference.classifying import ClassPredictor
from roaddet.inference.predictor import Predictor
from roaddet.inference.torch_runtime import TorchRuntime
from roaddet.metrics.classification import score_classes
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.models.contract import Loss, Model, Targets, Trainable
from roaddet.training.loading import Piece, TrainingImages
from roaddet.training.precision import autocast
from roaddet.training.team import Team

_MOST_TRIALS, _SECONDS_FOR_TRIALS = 6, 1.0


class ImageTask:
    def __init__(
        self,
        images: TrainingImages,
        val: Sequence[Record],
        team: Team,
        dtype: torch.dtype,
        workers: int = 0,
        challenge_year: int | None = None,
    ) -> None:
        self._images = images
        self._val = val
        self._team = team
        self._device = team.device
        self._dtype = dtype
        self._workers = workers
        self._challenge_year = challenge_year
        self._latest: list[Any] | None = None
        self.best_answers: list[Any] | None = None  # None until a resumed run has improved

    @property
    def steps_per_epoch(self) -> int:
        return self._images.plan.steps_per_epoch

    def batches(self, first_step: int) -> Generator[list[Piece], None, None]:
        return self._images.batches(first_step, self._workers, pin_memory=self._device.type == "cuda")

    def example_pieces(self) -> list[Piece]:
        """The largest and the smallest piece of a batch, loaded without workers."""
        with closing(self._images.batches(0, workers=0, pin_memory=False)) as batches:
            pieces = next(batches)
        return [pieces[0], pieces[-1]][: len(pieces)]

    def loss(self, model: Trainable, piece: Piece) -> Loss:
        images, *targets = (
            tensor.to(self._device, non_blocking=self._device.type == "cuda")
            for tensor in (piece.images, *piece.targets)
        )
        with autocast(self._device, self._dtype):
            outputs = model(images)
        return model.loss(outputs, Targets(*targets))

    def validate(self, model: Trainable, on_image: Callable[[], None] = lambda: None) -> Metrics:
        share = self._team.share_of(self._val)
        own = answers_of(self._runtime(model), share, on_image)
        if len(share) < len(self._val) / self._team.size:
            on_image()
        self._latest = self._team.join_shares(own)
        return score_and_fit(model, self._val, self._latest, self._challenge_year)

    def keep_as_best(self) -> None:
        self.best_answers = self._latest

    def estimate_validation_seconds(self, model: Trainable) -> float:
        return estimate_seconds_to_answer(self._runtime(model), self._val) / self._team.size

    def _runtime(self, model: Trainable) -> TorchRuntime:
        """A GPU validates in the precision and the batches of training, for which it has memory and kernels.

        A CPU keeps to float32, so that `evaluate` repeats its scores exactly.
        """
        if self._device.type == "cpu":
            return TorchRuntime(model)
        return TorchRuntime(model, self._dtype, self._images.plan.largest_piece)


def answers_of(
    runtime: TorchRuntime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
) -> list[Any]:
    """A detector's detections, or a classifier's probabilities."""
    kind = Predictor if runtime.metadata.task == "detection" else ClassPredictor
    return kind(runtime).predict_records(records, on_image)


def estimate_seconds_to_answer(runtime: TorchRuntime, records: Sequence[Record]) -> float:
    """Extrapolate from the median of a few batches: the first loads kernels, and any may be held up."""
    batch, times = records[: runtime.batch_size], list[float]()
    while len(times) < 2 or (len(times) < _MOST_TRIALS and sum(times[1:]) < _SECONDS_FOR_TRIALS):
        started = time.monotonic()
        answers_of(runtime, batch)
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
