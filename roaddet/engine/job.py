"""The job: everything that each rank of a training run is given."""

from dataclasses import dataclass

from roaddet.config.train import TrainSettings
from roaddet.data.dataset import Dataset
from roaddet.engine.run_folder import RunFolder
from roaddet.engine.task import TrainingTask


@dataclass(frozen=True)
class Job:
    settings: TrainSettings
    task: TrainingTask
    folder: RunFolder
    train: Dataset
    val: Dataset
    started: float  # when the command began, by `time.monotonic` on the main rank's node
