"""The contract that every task keeps, and the look-up that chooses one.

A task's methods import torch, scipy and albumentations late: scoring a file and predicting with a cached
conversion never load them, and a mistake in the labels does not wait for them.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from roaddet.core.files import read_text
from roaddet.core.task_table import DETECTION, TASKS, TaskSpec, task_spec
from roaddet.data.loading import load_dataset
from roaddet.data.predictions import kind_of
from roaddet.engine.task import Evaluation, TrainingTask
from roaddet.formats.detections_jsonl import first_fields

if TYPE_CHECKING:
    from roaddet.config.commands import EvaluateSettings, RunningSettings
    from roaddet.config.train import DataSettings
    from roaddet.data.dataset import Dataset
    from roaddet.formats.combination import Combination
    from roaddet.inference.parity import Parity
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.inference.streaming import Streaming
    from roaddet.metrics.scoring import Metrics
    from roaddet.tasks.loading import Weights
    from roaddet.tasks.predicting import PredictOutput


def find_task(name: str) -> Task:
    """Return the task that `model.task` or a weights file names."""
    spec = task_spec(name)
    return resolve_name(spec.class_path)(spec)


def task_of_predictions(path: Path) -> Task:
    """Return the task that a file of predictions is for. Only detections.jsonl can be other than boxes."""
    fields = first_fields(read_text(path)) if kind_of(path) == "detections" else set()
    return find_task(next((spec for spec in TASKS if spec.prediction_field in fields), DETECTION).name)


def parity_of(name: str) -> Parity:
    return find_task(name).parity


class Task(TrainingTask):
    """Everything that depends on what kind of result a model gives. It holds no state.

    `TrainingTask` has the methods that a training run calls, and the rest follow here.
    """

    output: type[PredictOutput[Any]]  # makes the lines and drawings of `predict`
    parity: Parity  # checks that a converted model gives the results of its source
    read: Callable[..., Dataset] = staticmethod(load_dataset)  # reads labelled images for training

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec

    # Training data

    def check_classes(self, train: Dataset) -> None:
        """Refuse training data, as it was read, whose classes this task cannot learn."""

    def prepare_splits(self, train: Dataset, val: Dataset, settings: DataSettings) -> tuple[Dataset, Dataset]:
        """Return the records to train and to validate on, once the images are split."""
        return train, val

    # Scoring

    @abstractmethod
    def evaluate_weights(
        self, weights: Weights, settings: EvaluateSettings, staging: Path, out: Path
    ) -> Evaluation:
        """Score weights of this task. Any file that it fits goes into `staging`, and ends up in `out`."""

    @abstractmethod
    def evaluate_file(self, path: Path, settings: EvaluateSettings) -> Evaluation:
        """Score a file of predictions."""

    @abstractmethod
    def print_scores(self, metrics: Metrics) -> None: ...

    # Predicting

    @abstractmethod
    def predictor(
        self, runtimes: Sequence[Runtime], settings: RunningSettings, stored: Combination | None
    ) -> Streaming[Any]:
        """Return what `roaddet.load` gives, with a runtime for each model. `stored` named them, if given."""
