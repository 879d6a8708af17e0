"""What the engine needs of a task. `roaddet.tasks.contract.Task` explains each method."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np

    from roaddet.augment.policy import Policy
    from roaddet.augment.sample import Sample
    from roaddet.config.train import TrainSettings
    from roaddet.core.labelled import Record
    from roaddet.core.metadata import ModelMetadata
    from roaddet.data.dataset import Dataset
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.metrics.scoring import Metrics
    from roaddet.models.contract import Model, Trainable

# Takes a sample, its random numbers, and other samples to mix in.
Transform = Callable[["Sample", "np.random.Generator", Iterator["Sample"]], "Sample"]


class TrainingTask(Protocol):
    chosen_on_validation: str

    def build_metadata(
        self, settings: TrainSettings, train: Dataset, mean: Any, std: Any
    ) -> ModelMetadata: ...

    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable: ...

    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform: ...

    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = ...
    ) -> list[Any]: ...

    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics: ...

    def write_report(
        self,
        folder: Path,
        subject: str,
        notes: Sequence[str],
        metrics: Metrics,
        records: Sequence[Record],
        predictions: Sequence[Any],
        history: Sequence[dict[str, float]] = (),
        weights: Path | None = None,
    ) -> None: ...
