"""Putting a run together from its settings and data, and running it. Every rank does all of this."""

import os
import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from roaddet.augment.patches import PatchAugmentation, directional_classes, evidently_lack_direction
from roaddet.augment.pipeline import Augmentation
from roaddet.augment.policy import Policy
from roaddet.core import challenge
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import counted, say, silenced
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.labelled import LabelledBoxes, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.core.placement import Placement
from roaddet.core.progress import ProgressBar
from roaddet.core.resources import usable_cores
from roaddet.data.balance import inverse_frequencies, rare_class_weights
from roaddet.data.pixels import PixelStore, mean_and_std
from roaddet.formats.images import write_jpeg
from roaddet.inference.torch_runtime import TorchRuntime
from roaddet.models.devices import choose_device
from roaddet.models.weights import load_model
from roaddet.report.drawing import contact_sheet, draw_boxes
from roaddet.training.budget import Budget
from roaddet.training.checkpoint import BEST, LAST, Checkpoint, RunState, read_checkpoint
from roaddet.training.compilation import autotuning
from roaddet.training.history import curves_file
from roaddet.training.learner import Learner
from roaddet.training.loading import BatchPlan, TrainingImages
from roaddet.training.optimizers import peak_lr
from roaddet.training.pixel_cache import share_cache
from roaddet.training.precision import choose_precision
from roaddet.training.schedule import Schedule
from roaddet.training.tasks import ImageTask, answers_of
from roaddet.training.team import Team, join_team
from roaddet.training.trainer import Trainer
from roaddet.workflows.description import describe_model
from roaddet.workflows.first_learner import Execution, first_learner, first_model, plan_execution
from roaddet.workflows.job import Job
from roaddet.workflows.reporting import write_report
from roaddet.workflows.run_folder import BATCH_PICTURE, METRICS
from roaddet.workflows.train_settings import TrainSettings

_SMALLEST_BATCH, _LARGEST_GPU_BATCH = 8, 32
_FEWEST_STEPS_PER_EPOCH = 64
_FEWEST_IMAGES_PER_RANK = 2
_MOST_WORKERS = 8
_PICTURED_SAMPLES = 8


@contextmanager
def working_in_team(placement: Placement, settings: TrainSettings) -> Iterator[Team]:
    with silenced(placement.rank > 0), join_team(placement, settings.trainer.device) as team:
        yield team


def run_alone(job: Job) -> None:
    run_training(job, Team(choose_device(job.settings.trainer.device)))


def run_training(job: Job, team: Team) -> None:
    """Train to the end, from the folder's checkpoint if it has one, and write metrics.json."""
    if team.device.type == "cpu":
        keep_freed_memory()
    try:
        state = _train(job, team)
    except torch.OutOfMemoryError:
        raise UserError(
            f"Out of memory on {team.device}. Pass trainer.gradient_checkpointing=true, split each batch "
            "further with trainer.accumulate=N, or lower model.image_size.\n"
            "With trainer.batch_size=auto and trainer.accumulate=auto, the pieces are chosen to fit."
        ) from None
    if team.leads:
        assert state.best_metrics is not None
        write_json(job.folder.path / METRICS, state.best_metrics | {"epoch": state.best_epoch})


def _train(job: Job, team: Team) -> RunState:
    settings, folder = job.settings, job.folder.path
    policy = Policy(settings.augment.policy, settings.augment.box_only)
    dtype = choose_precision(settings.trainer.precision, team.device)
    cores = _own_cores(team)
    if cores < torch.get_num_threads():  # torch counts the machine's, whatever the job's quota
        torch.set_num_threads(cores)
    store, (mean, std) = _read_pictures(job, team)

    checkpoint = _checkpoint_to_continue(job, team)
    metadata = checkpoint.metadata if checkpoint else describe_model(settings, job.train, mean, std)
    state = checkpoint.state if checkpoint else RunState(len(store.records), _batch_size(job, team))
    model = first_model(settings, metadata, store.records, team, pretrained=checkpoint is None)
    execution = plan_execution(settings, model, dtype, state.batch_size, state.image_count, team)
    learner = first_learner(settings, model, dtype, execution, team)
    if checkpoint:
        learner.load_state_dict(checkpoint.learner, checkpoint.average)
        del checkpoint

    weights = _sampling_weights(settings, store.records)
    plan = BatchPlan(
        state.image_count, state.batch_size, execution.pieces, settings.seed, team.rank, team.size, weights
    )
    images = TrainingImages(store, _augmentation(settings, metadata, policy), plan)
    year = settings.challenge or challenge.infer_year(metadata.classes)
    task = ImageTask(images, job.val.records, team, dtype, _workers(settings, team.device, cores), year)

    lr = peak_lr(settings.optim, state.batch_size, settings.is_long_run, settings.model.lr_factor)
    schedule = Schedule(lr, settings.optim, plan.steps_per_epoch, settings.seed)
    epochs, minutes = settings.length
    spent = team.leaders(time.monotonic() - job.started) + state.seconds
    budget = Budget(
        epochs and epochs * plan.steps_per_epoch, minutes and 60 * minutes, time.monotonic() - spent
    )

    if team.leads:
        job.folder.begin(curves_file(state.step))
        _save_batch_picture(folder / BATCH_PICTURE, images, metadata.classes)
    _announce(settings, team, dtype, plan, execution, lr, state)
    with autotuning(execution.autotuned):
        if (execution.starts_slowly or execution.graphs or team.is_distributed) and not state.finished:
            _warm_up(learner, task, execution, team)
        Trainer(task, learner, schedule, budget, state, settings.trainer, folder, team).fit()
    if team.leads:
        _write_report(job, state, task.best_answers, team.device)
    return state


def _warm_up(learner: Learner, task: ImageTask, execution: Execution, team: Team) -> None:
    """In the first step, these minutes would use up a timed run's warm-up, and hold back a stop signal."""
    if execution.starts_slowly:
        say("Preparing kernels, which can take minutes")
    started = time.monotonic()
    learner.rehearse(task.example_pieces(), task.loss)
    # Ranks meet here: one that finds its code in a cache must not start the schedule minutes early.
    (seconds,) = team.largest(time.monotonic() - started)
    if execution.starts_slowly:
        say(f"Preparing kernels took {seconds:.0f} s")


def _sampling_weights(settings: TrainSettings, records: Sequence[Record]) -> np.ndarray | None:
    if settings.data.balance == "oversample":
        return inverse_frequencies(records)[[patch.labels[0] for patch in records]]
    power = settings.data.rare_class_power
    return rare_class_weights(records, power) if power else None


def _augmentation(
    settings: TrainSettings, metadata: ModelMetadata, policy: Policy
) -> Augmentation | PatchAugmentation:
    augment, size, scale = settings.augment, metadata.image_size, settings.scale_range
    if metadata.task == "detection":
        return Augmentation(
            size, metadata.padding_colour, policy, augment.flip, scale, augment.lighting, augment.mosaic
        )
    turns = (
        evidently_lack_direction(metadata.classes)
        if augment.quarter_turns == "auto"
        else augment.quarter_turns
    )
    if turns and (directional := directional_classes(metadata.classes)):
        raise UserError(f"augment.quarter_turns=true would turn {directional[0]}, which has a direction.")
    return PatchAugmentation(size, policy, augment.flip, turns, scale, augment.lighting)


def _write_report(job: Job, state: RunState, answers: list[Any] | None, device: torch.device) -> None:
    folder, records, metrics = job.folder.path, job.val.records, state.best_metrics
    assert metrics is not None
    is_classifier = job.settings.model.task == "classification"
    model = load_model(folder / BEST).place_on(device) if is_classifier or answers is None else None
    if model and answers is None:
        answers = answers_of(TorchRuntime(model), records)
    subject = f"{job.settings.model.name}, epoch {state.best_epoch:g}, on its validation images"
    chosen = "the epoch" if is_classifier else "the epoch and the thresholds"
    notes = [f"These images also chose {chosen}, so the scores are optimistic."]
    write_report(folder, subject, notes, metrics, records, answers or [], state.history, model)


def _read_pictures(job: Job, team: Team) -> tuple[PixelStore, list[list[float]]]:
    """Each rank reads its share, so that a broken picture fails now. Also gives their mean and deviation."""
    settings = job.settings
    zoom = max(1, settings.scale_range[1])
    store = PixelStore(job.train.records, settings.model.image_size, zoom, job.train.restorations)
    train, val = share_cache(store, settings.data.cache_gb, team), team.share_of(range(len(job.val.records)))
    with ProgressBar("Reading images", len(train) + len(val)) as bar:
        own = dict(zip(train, store.read(train, bar.advance), strict=True))
        PixelStore(job.val.records, settings.model.image_size).read(val, bar.advance)
    moments = ChainMap(*team.gather(own))
    return store, mean_and_std([moments[index] for index in range(len(store.records))]).tolist()


def _checkpoint_to_continue(job: Job, team: Team) -> Checkpoint | None:
    path = job.folder.path / LAST
    checkpoint = read_checkpoint(path) if job.folder.is_continued and path.exists() else None
    if len(set(team.gather(checkpoint and checkpoint.state.step))) > 1:
        raise UserError(
            f"The ranks do not all see the same {path}. Put out= on a file system that they share."
        )
    if checkpoint is None:
        return None
    image_count, classes = checkpoint.state.image_count, checkpoint.metadata.classes
    if (image_count, classes) != (len(job.train.records), job.train.classes):
        raise UserError(
            f"The data changed since this run began with {image_count:,} images of {', '.join(classes)}. "
            f"Start a new run with model.pretrained={path}."
        )
    return checkpoint


def _batch_size(job: Job, team: Team) -> int:
    """The global batch. Without a recipe each GPU keeps the batch of a lone one, and so its speed."""
    trainer, image_count = job.settings.trainer, len(job.train.records)
    if trainer.batch_size != "auto":
        return trainer.batch_size
    # A small data set needs updates more than it needs large batches.
    by_data = image_count // _FEWEST_STEPS_PER_EPOCH // _SMALLEST_BATCH * _SMALLEST_BATCH
    if team.device.type == "cpu":
        batch = int(np.clip(by_data, _SMALLEST_BATCH, trainer.largest_cpu_batch))
    else:
        each = int(np.clip(by_data, _SMALLEST_BATCH, _LARGEST_GPU_BATCH))
        batch = max(each, min(each, image_count // team.size) * team.size)
    return trainer.recipe_batch_size or max(batch, _FEWEST_IMAGES_PER_RANK * team.size)


def _own_cores(team: Team) -> int:
    """Slurm gives each task cores of its own; other launchers leave all of the job's cores to all."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return max(1, usable_cores() // len(team.neighbours(allowed)))


def _workers(settings: TrainSettings, device: torch.device, cores: int) -> int:
    if settings.trainer.workers != "auto":
        return settings.trainer.workers
    # On the CPU, the network needs the cores more.
    return min(cores // 8 if device.type == "cpu" else cores - 1, _MOST_WORKERS)


def _save_batch_picture(path: Path, images: TrainingImages, classes: tuple[str, ...]) -> None:
    samples = [images.sample(number) for number in range(_PICTURED_SAMPLES)]
    pictures = [draw_boxes(s.image, LabelledBoxes(s.boxes, s.labels, classes)) for s in samples]
    write_jpeg(path, contact_sheet(pictures))


def _announce(
    settings: TrainSettings,
    team: Team,
    dtype: torch.dtype,
    plan: BatchPlan,
    execution: Execution,
    lr: float,
    state: RunState,
) -> None:
    epochs, minutes = settings.length
    limits = ([counted(epochs, "epoch")] if epochs else []) + ([f"{minutes:g} min"] if minutes else [])
    height, width = settings.model.image_size
    stem = "frozen stem, " if settings.freezes_stem else ""
    where = f"{team.size} processes on {team.device.type}" if team.size > 1 else team.device
    say(
        f"{settings.model.name} at {height} x {width}, {where}, {str(dtype).removeprefix('torch.')}, "
        f"batch {plan.batch_size}{execution}, "
        f"{settings.optim.name} at {lr:.2g}, {stem}for {' or '.join(limits)}"
    )
    if state.step:
        say(f"Resuming at epoch {state.step / plan.steps_per_epoch:.2f}")
