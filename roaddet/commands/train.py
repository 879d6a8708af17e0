"""The `train` command."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import print_next_step
from roaddet.commands.processes import run_in_processes
from roaddet.config.compose import is_sweep, load_settings, to_overrides
from roaddet.config.overrides import key_of
from roaddet.config.train import PRETRAINED_SOURCES, TrainSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import read_json
from roaddet.core.launch_env import LaunchEnv, detect_launch_env
from roaddet.data.loading import require_existing
from roaddet.data.presets import PRESETS
from roaddet.engine import run_folder
from roaddet.engine.job import Job
from roaddet.engine.resume import resolve_settings
from roaddet.metrics.support import objective
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data

# Modules that need torch are imported late here, so that mistakes in keys and labels do not wait for it.

_CHANCE = {"AP50": 0.02, "kappa": 0.05}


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
    if settings.resume:
        settings = run_folder.settings_to_resume(settings, [key_of(override) for override in overrides])
    else:
        settings = resolve_settings(settings, overrides)
    return train_with(settings, started)


def train_with(settings: TrainSettings, started: float, isolated: bool = False) -> TrainResult:
    """`trainer.minutes` counts from `started`, a value of `time.monotonic`.

    An `isolated` run trains in a process of its own, so that not even a crash reaches the caller.
    """
    if launch_env := detect_launch_env():
        if settings.model.family.is_fitted:
            raise UserError(
                f"model={settings.model.name} is fitted by one process. Start it without a launcher."
            )
        return _train_as_rank(settings, started, launch_env)

    def run_here(job: Job) -> None:
        if settings.model.family.is_fitted:
            from roaddet.baselines.fitting import fit

            return fit(job, lambda member: train_with(member, time.monotonic(), isolated))

        from roaddet.engine.run import run_single_process
        from roaddet.models.devices import process_count

        count = process_count(settings.trainer.device, settings.trainer.devices)
        if (nodes := int(os.environ.get("SLURM_JOB_NUM_NODES", 1))) > 1:
            log(f"Only one of this job's {nodes} nodes will train. To use all, start a task a GPU with srun.")
        return run_in_processes(job, count) if count > 1 or isolated else run_single_process(job)

    return _lead(settings, started, run_here)


def _train_as_rank(settings: TrainSettings, started: float, launch_env: LaunchEnv) -> TrainResult:
    """A launcher started every rank with the same command. The main rank hands out a job, then the result."""
    from roaddet.engine.run import distributed_run, run_training
    from roaddet.models.devices import process_count

    with distributed_run(launch_env, settings) as dist_ctx:
        if settings.trainer.devices not in ("auto", dist_ctx.local_world_size):
            raise UserError(
                f"trainer.devices={settings.trainer.devices}, but the launcher started "
                f"{dist_ctx.local_world_size} processes on this node. Leave the key out."
            )
        if (gpus := process_count(settings.trainer.device, "auto")) > dist_ctx.local_world_size:
            log(
                f"Only {dist_ctx.local_world_size} of this node's {gpus} GPUs will train. "
                "Start a task for each."
            )
        if dist_ctx.is_main:
            return dist_ctx.broadcast(
                _lead(settings, started, lambda job: run_training(dist_ctx.broadcast(job), dist_ctx))
            )
        message: Any = None
        while isinstance(message := dist_ctx.broadcast(message), Job):
            run_training(message, dist_ctx)
        return message


def _lead(settings: TrainSettings, started: float, run: Callable[[Job], None]) -> TrainResult:
    """What one process does for all: the folder, the index of the data, and the last words."""
    if not settings.resume:
        _check_paths(settings)
    if settings.trainer.device != "cpu" and not settings.model.family.is_fitted:
        from roaddet.models.devices import require_usable_gpus

        require_usable_gpus(settings.trainer.device, settings.trainer.devices)
    out = settings.out or run_folder.default_under_slurm(settings)
    with run_folder.claim(out, settings) as folder:
        path = folder.path
        if folder.is_continued and (path / run_folder.METRICS).exists():
            log(f"The run in {path} is finished already. To train it anew, pass overwrite=true.")
        else:
            folder.prepare()
            task = find_task(settings.model.task)
            run(Job(settings, task, folder, *load_training_data(settings.data, path, task), started))
        metrics = read_json(path / run_folder.METRICS)

    result = TrainResult(path, path / "best.pt", metrics, objective(metrics, settings.trainer.monitor))
    epoch = f"best.pt is from epoch {metrics['epoch']:g}. " if "epoch" in metrics else ""
    log(f"\n{epoch}On the validation images:")
    find_task(settings.model.task).print_scores(metrics)
    if "thresholds" in metrics:
        log("F1 is optimistic here: the thresholds were fitted on these same images.")
    demo_images = path / run_folder.DEMO_DATA / "test" / "images"
    source = demo_images if demo_images.exists() else "IMAGES"
    print_next_step(path, folder.written(), "predict", weights=result.weights, source=source, draw="true")
    if _learnt_nothing(metrics):
        log(
            "\nThis model has learnt nothing yet: it does no better than chance on the validation images. "
            "Train for longer, or check the labels with `roaddet audit`."
        )
    return result


def _learnt_nothing(metrics: dict[str, Any]) -> bool:
    """Kappa is 0 for a classifier that guesses, whatever the shares of the classes."""
    return any(metrics.get(name) is not None and metrics[name] < least for name, least in _CHANCE.items())


def _check_paths(settings: TrainSettings) -> None:
    """The commonest mistakes, caught before anything is written."""
    data = settings.data
    if data.train is None and data.name in PRESETS:
        PRESETS[data.name].locate(data.root)
    require_existing(data.train, "data.train")
    require_existing(data.val, "data.val")
    if (file := settings.model.pretrained_file) and not file.is_file():
        raise UserError(
            f"model.pretrained={file} is not a file, nor one of {', '.join(PRETRAINED_SOURCES)}."
            f"{did_you_mean(file.name, PRETRAINED_SOURCES)}"
        )
