"""Teaching a detector: its batches, its loss and its scores."""

import time
from collections.abc import Generator, Sequence

import torch

from roaddet.core.labelled import Detections, Record
from roaddet.inference.predictor import Predictor
from roaddet.inference.torch_runtime import TorchRuntime
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.models.detector import Detector, Loss, Targets
from roaddet.training.loading import Piece, TrainingImages
from roaddet.training.precision import autocast
from roaddet.training.team import Team


class DetectionTask:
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
        self._latest: list[Detections] | None = None
        self.best_detections: list[Detections] | None = None  # None until a resumed run has improved

    @property
    def steps_per_epoch(self) -> int:
        return self._images.plan.steps_per_epoch

    def batches(self, first_step: int) -> Generator[list[Piece], None, None]:
        return self._images.batches(first_step, self._workers, pin_memory=self._device.type == "cuda")

    def loss(self, model: Detector, piece: Piece) -> Loss:
        images, *targets = (
            tensor.to(self._device, non_blocking=True) for tensor in (piece.images, *piece.targets)
        )
        with autocast(self._device, self._dtype):
            outputs = model(images)
        return model.loss(outputs, Targets(*targets))

    def validate(self, model: Detector) -> Metrics:
        self._latest = detections = self._team.join_shares(_detect(model, self._team.share_of(self._val)))
        thresholds = fit_thresholds(match_all(self._val, detections))
        model.metadata = model.metadata.model_copy(update={"thresholds": thresholds})
        return score(self._val, detections, thresholds, self._challenge_year)

    def keep_as_best(self) -> None:
        self.best_detections = self._latest

    def estimate_validation_seconds(self, model: Detector) -> float:
        batch = self._val[: TorchRuntime(model).batch_size]
        _detect(model, batch)  # the first call also loads kernels
        started = time.monotonic()
        _detect(model, batch)
        return (time.monotonic() - started) * len(self._val) / len(batch) / self._team.size


def _detect(model: Detector, records: Sequence[Record]) -> list[Detections]:
    return Predictor(TorchRuntime(model)).predict_records(records)
