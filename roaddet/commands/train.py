"""The `train` command."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from roaddet.commands.output import print_next_step
from roaddet.config.compose import is_sweep, load_settings, to_overrides
from roaddet.config.members import member_settings
from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import read_json
from roaddet.engine.distributed.launch import RunJob, launch
from roaddet.engine.lifecycle import run_folder
from roaddet.engine.lifecycle.preflight import check_paths_and_gpus
from roaddet.engine.lifecycle.resume import resolve_settings
from roaddet.engine.task import Job
from roaddet.metrics.support import objective
from roaddet.report.tables import print_validation_scores, warn_if_at_chance
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data

if TYPE_CHECKING:
    from roaddet.baselines.contract import Baseline


@dataclass(frozen=True)
class TrainResult:
    out: Path
    weights: Path  # best.pt
    metrics: dict[str, Any]  # of those weights on the validation set, as in metrics.json
    objective: float  # `trainer.monitor`, in which rare classes count for less

    def __float__(self) -> float:
        return self.objective


def train(*arguments: str, **keywords: Any) -> TrainResult:
    """Train a model. Takes the keys of `roaddet train`, as "key=value" strings or as keywords.

    >>> train(data={"train": "roads/train"}, trainer={"minutes": 15})
    """
    started = time.monotonic()
    overrides = to_overrides(arguments, keywords)
    if is_sweep(overrides):
        raise UserError("That experiment is a sweep. Run it with roaddet.sweep.")
    settings = load_settings("train", TrainSettings, overrides)
    settings = resolve_settings(settings, overrides)
    return train_with(settings, started)


def train_with(settings: TrainSettings, started: float, isolated: bool = False) -> TrainResult:
    """Train with resolved settings. `trainer.minutes` counts from `started`, by `time.monotonic`.

    An `isolated` run trains in a process of its own, so that not even a crash reaches the caller.
    """
    return launch(settings, partial(_train, settings, started), isolated)


def _train(settings: TrainSettings, started: float, run_job: RunJob) -> TrainResult:
    """Do the main rank's work: claim the folder, read the data, have the job run, and report."""
    check_paths_and_gpus(settings)
    task, members = find_task(settings.model.task), member_settings(settings.model)
    with run_folder.claim(settings.out or run_folder.default_under_slurm(settings), settings) as folder:
        path = folder.path
        if folder.is_continued and (path / run_folder.METRICS).exists():
            log(f"The run in {path} is finished already. To train it anew, pass overwrite=true.")
        else:
            folder.prepare()
            job = Job(settings, task, folder, *load_training_data(settings.data, path, task), started)
            if settings.model.family.is_fitted:
                _fit_baseline(job, members, run_job)
            else:
                run_job(job)
        metrics = read_json(path / run_folder.METRICS)

    result = TrainResult(path, path / run_folder.BEST, metrics, objective(metrics, settings.trainer.monitor))
    print_validation_scores(metrics, task.print_scores)
    demo_images = path / run_folder.DEMO_DATA / "test" / "images"
    source = demo_images if demo_images.exists() else "IMAGES"
    print_next_step(path, folder.written(), "predict", weights=result.weights, source=source, draw="true")
    warn_if_at_chance(metrics)
    return result


def _fit_baseline(job: Job, members: dict[str, ModelSettings], run_job: RunJob) -> None:
    model = job.settings.model
    baseline: Baseline = resolve_name(model.family.baseline_path)(job, members)
    for index, member in baseline.member_runs.items():
        log(f"\nMember {index + 1} of {len(model.members)}: {model.members[index]}")
        _train(member, time.monotonic(), run_job)
    baseline.run()
