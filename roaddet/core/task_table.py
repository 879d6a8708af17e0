"""The table of tasks. Its rows hold what settings, weights files and metrics are checked against.

That happens long before a task's code is needed, so a row names its class instead of importing it.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TaskSpec:
    name: str  # as in `model.task` and in weights files
    class_path: str  # of its `Task`
    noun: str  # what messages call one of its models
    monitors: tuple[str, ...]  # the choices of `trainer.monitor`; no other task reports the first
    compared: tuple[str, ...]  # the columns of `compare`, and the choices of its `metric`
    own_keys: tuple[str, ...] = ()  # the keys of commands that other tasks refuse
    finds_boxes: bool = False  # so it has thresholds, and can serve `survey` and `audit`
    prediction_field: str | None = None  # by which its lines in detections.jsonl differ from a detector's
    class_means: tuple[str, ...] = ()  # the metrics that are means over classes, where others pool them
    target_unit: str = "images"  # what its metrics count
    input_sides: range = range(32, 2049)  # in pixels

    @property
    def foreign_keys(self) -> dict[str, "TaskSpec"]:
        """The keys that this task has no use for, each with a task that has."""
        return {key: other for other in TASKS for key in other.own_keys if key not in self.own_keys}


DETECTION = TaskSpec(
    "detection",
    "roaddet.tasks.detection.task:DetectionTask",
    noun="detector",
    monitors=("AP50", "AP", "F1"),
    compared=("AP50", "AP", "AP75", "F1", "F1_top5"),
    own_keys=("tile", "challenge", "augment.mosaic", "data.quality", "data.undamaged_weight"),
    finds_boxes=True,
    class_means=("AP", "AP50", "AP75", "APs", "APm", "APl"),
    target_unit="boxes",
    input_sides=range(128, 8193, 32),
)
TASKS = [
    DETECTION,
    TaskSpec(
        "classification",
        "roaddet.tasks.classification.task:ClassificationTask",
        noun="classifier",
        monitors=("accuracy", "F1", "kappa"),
        compared=("accuracy", "F1", "kappa"),
        own_keys=("combine", "augment.quarter_turns", "data.balance"),
        prediction_field="label",
        class_means=("F1", "precision", "recall", "AUC"),
    ),
]


def task_spec(name: str) -> TaskSpec:
    for spec in TASKS:
        if spec.name == name:
            return spec
    raise ValueError(f"should be {' or '.join(repr(spec.name) for spec in TASKS)}")


def compared_metrics(specs: Container[TaskSpec] = TASKS) -> list[str]:
    return list(dict.fromkeys(name for spec in TASKS if spec in specs for name in spec.compared))


def spec_of_metrics(metrics: Mapping[str, Any]) -> TaskSpec:
    """Return the row of the task that gave `metrics`. metrics.json does not name its task."""
    return next((spec for spec in TASKS if spec.monitors[0] in metrics), DETECTION)
