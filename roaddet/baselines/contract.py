"""The contract of the models that are fitted in one go, without the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.files import write_json
from roaddet.engine.lifecycle.run_folder import BEST, METRICS
from roaddet.engine.task import Evaluation, Job
from roaddet.models.contract import Model
from roaddet.models.weights import save_weights


@dataclass(frozen=True)
class Fitted:
    model: Model
    predictions: Sequence[Any]  # for the validation images
    notes: Sequence[str] = ()  # for the report
    extra_metrics: dict[str, Any] = field(default_factory=dict)


class Baseline(ABC):
    """Fits one job's model. A family names its subclass in `Family.baseline_path`."""

    def __init__(self, job: Job, members: Mapping[str, ModelSettings]) -> None:
        self.job = job
        self.members = members  # the settings of each network in `model.members`, by its name
        # The runs that the caller trains before `run`, by their positions in `model.members`.
        self.member_runs: dict[int, TrainSettings] = {}

    @abstractmethod
    def fit_and_predict(self) -> Fitted:
        """Fit the model on the training images, and predict the validation images."""

    def run(self) -> None:
        """Fit the model, and write its weights, report and metrics."""
        keep_freed_memory()
        fitted, job = self.fit_and_predict(), self.job
        folder, records = job.folder.path, job.val.records
        metrics = job.task.score_and_fit(fitted.model, records, fitted.predictions, job.settings.challenge)
        metrics |= fitted.extra_metrics
        job.folder.begin()
        job.folder.write_resolved(job.val, {})
        save_weights(folder / BEST, fitted.model)
        subject = f"{job.settings.model.name} on its validation images"
        job.task.write_report(folder, subject, Evaluation(records, fitted.predictions, metrics, fitted.notes))
        write_json(folder / METRICS, metrics)
