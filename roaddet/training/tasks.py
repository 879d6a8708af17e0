"""Teaching a detector or a classifier: its batches, its loss and its scores."""

import time
from collections.abc import Generator, Sequence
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

    def loss(self, model: Trainable, piece: Piece) -> Loss:
        images, *targets = (
            tensor.to(self._device, non_blocking=True) for tensor in (piece.images, *piece.targets)
        )
        with autocast(self._device, self._dtype):
            outputs = model(images)
        return model.loss(outputs, Targets(*targets))

    def validate(self, model: Trainable) -> Metrics:
        self._latest = self._team.join_shares(answers_of(model, self._team.share_of(self._val)))
        return score_and_fit(model, self._val, self._latest, self._challenge_year)

    def keep_as_best(self) -> None:
        self.best_answers = self._latest

    def estimate_validation_seconds(self, model: Trainable) -> float:
        answers_of(model, self._val[: TorchRuntime(model).batch_size])  # the first call also loads kernels
        return estimate_seconds_to_answer(model, self._val) / self._team.size


def answers_of(model: Model, records: Sequence[Record]) -> list[Any]:
    """A detector's detections, or a classifier's probabilities."""
    kind = Predictor if model.metadata.task == "detection" else ClassPredictor
    return kind(TorchRuntime(model)).predict_records(records)


def estimate_seconds_to_answer(model: Model, records: Sequence[Record]) -> float:
    """From the time of one batch."""
    started, batch = time.monotonic(), records[: TorchRuntime(model).batch_size]
    answers_of(model, batch)
    return (time.monotonic() - started) * len(records) / len(batch)


def score_and_fit(model: Model, val: Sequence[Record], answers: Sequence[Any], year: int | None) -> Metrics:
    """A detector keeps the thresholds that suit these images."""
    if model.metadata.task == "classification":
        truths = np.concatenate([patch.labels for patch in val])
        return score_classes(truths, np.stack(answers), model.metadata.classes)
    thresholds = fit_thresholds(match_all(val, answers))
    model.metadata = model.metadata.model_copy(update={"thresholds": thresholds})
    return score(val, answers, thresholds, year)
