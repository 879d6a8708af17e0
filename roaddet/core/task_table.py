"""The table of tasks. Its rows hold what settings, weights files and metrics are checked against.

That happens long before a task's code is needed, so a row names its class instead of importing it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TaskSpec:
    name: str  # as in `model.task` and in weights files
    class_path: str  # of its `Task`
    noun: str  # what messages call one of its models
    monitors: tuple[str, ...]  # the choices of `trainer.monitor`; no other task reports the first
    class_means: tuple[str, ...] = ()  # the metrics that are means over classes, where others pool them
    target_unit: str = "images"  # what its metrics count
    input_sides: range = range(32, 2049)  # in pixels


DETECTION = TaskSpec(
    "detection",
    "roaddet.tasks.detection.task:DetectionTask",
    noun="detector",
    monitors=("AP50", "AP", "F1"),
    class_means=("AP", "AP50", "AP75", "APs", "APm", "APl"),
    target_unit="boxes",
    input_sides=range(128, 8193, 128),  # 128 is the stride of the coarsest pyramid level
)
TASKS = [
    DETECTION,
    TaskSpec(
        "classification",
        "roaddet.tasks.classification.task:ClassificationTask",
        noun="classifier",
        monitors=("accuracy", "F1", "kappa"),
        class_means=("F1", "precision", "recall", "AUC"),
    ),
]


def task_spec(name: str) -> TaskSpec:
    for spec in TASKS:
        if spec.name == name:
            return spec
    raise ValueError(f"should be {' or '.join(repr(spec.name) for spec in TASKS)}")


def spec_of_metrics(metrics: Mapping[str, Any]) -> TaskSpec:
    """Return the row of the task that gave `metrics`. metrics.json does not name its task."""
    return next((spec for spec in TASKS if spec.monitors[0] in metrics), DETECTION)
