"""A training job, and what it needs of its task. `roaddet.tasks.contract.Task` adds the rest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from roaddet.config.trainer import resolved
from roaddet.core.framing import Framing

if TYPE_CHECKING:
    import numpy as np

    from roaddet.augment.policy import Policy
    from roaddet.augment.sample import Sample
    from roaddet.config.train import TrainSettings
    from roaddet.core.labelled import Record
    from roaddet.core.metadata import ModelMetadata
    from roaddet.data.dataset import Dataset
    from roaddet.engine.lifecycle.run_folder import RunFolder
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.metrics.scoring import Metrics
    from roaddet.models.contract import Model, Trainable

# Takes a sample, its random numbers, and other samples to mix in.
Transform = Callable[["Sample", "np.random.Generator", Iterator["Sample"]], "Sample"]

History = Sequence[dict[str, float]]  # a row for each epoch


@dataclass(frozen=True)
class Evaluation:
    """Predictions lined up with labelled records, and their scores."""

    records: Sequence[Record]
    predictions: Sequence[Any]
    metrics: Metrics
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Job:
    """Everything that each rank of a training run is given."""

    settings: TrainSettings
    task: TrainingTask
    folder: RunFolder
    train: Dataset
    val: Dataset
    started: float  # when the command began, by `time.monotonic` on the main rank's node


class TrainingTask(Protocol):
    chosen_on_validation: str = "the epoch"  # for the note that a run's own scores are optimistic

    def fit_framing(self, settings: TrainSettings, train: Dataset) -> Framing:
        """Return the size of a new run's input, and the parts of images that it gets."""
        return Framing(resolved(settings.model.image_size))

    @abstractmethod
    def build_metadata(
        self, settings: TrainSettings, train: Dataset, framing: Framing, mean: Any, std: Any
    ) -> ModelMetadata:
        """Describe a new run's model. `mean` and `std` are those of the training images."""

    @abstractmethod
    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable:
        """Build the model that will train on `records`. `pretrained` is a value of `model.pretrained`."""

    @abstractmethod
    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform:
        """Return the function that makes a training sample of the model's input size."""

    @abstractmethod
    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Any]:
        """Return a prediction for each record, in the form that scoring and the report take."""

    @abstractmethod
    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics:
        """Score a model in training, and store in its metadata whatever is fitted on the validation set.

        The metrics hold the `monitors` of the task's row, `truths` (the count of targets) and `per_class`.
        """

    @abstractmethod
    def write_report(
        self,
        folder: Path,
        subject: str,
        scored: Evaluation,
        history: History = (),
        weights: Path | None = None,
    ) -> None:
        """Write report.html and analysis.json. `weights` is the torch file that predicted, if one did."""
