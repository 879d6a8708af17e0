"""Putting a run together from its settings and data, and running it. Every rank does all of this."""

import os
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from roaddet.augment.policy import Policy
from roaddet.config.train import TrainSettings
from roaddet.config.trainer import resolved
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import counted, log, silenced
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.framing import Framing
from roaddet.core.labelled import LabelledBoxes, Record
from roaddet.core.launch_env import LaunchEnv
from roaddet.core.progress import ProgressBar
from roaddet.core.resources import usable_cores
from roaddet.data.balance import inverse_frequencies, repeat_factors
from roaddet.data.images.pixels import PixelStore, mean_and_std
from roaddet.engine.auto import resolve_auto, values_used
from roaddet.engine.budget import Budget
from roaddet.engine.build import Execution, build_model, build_train_step, plan_execution
from roaddet.engine.checkpoint import Checkpoint, RunState, read_checkpoint
from roaddet.engine.distributed.context import DistributedContext, init_distributed
from roaddet.engine.history import curves_file
from roaddet.engine.lifecycle.run_folder import BATCH_IMAGE, BEST, LAST, METRICS
from roaddet.engine.loader import BatchPlan, TrainingImages
from roaddet.engine.optim.schedule import Schedule
from roaddet.engine.performance.compilation import autotuning
from roaddet.engine.performance.pixel_cache import share_cache
from roaddet.engine.performance.precision import choose_precision
from roaddet.engine.performance.threads import adaptive_threads
from roaddet.engine.task import Evaluation, Job
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.train_step import TrainStep
from roaddet.engine.trainer import Trainer
from roaddet.formats.images import write_jpeg
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.devices import choose_device
from roaddet.models.weights import load_model
from roaddet.report.drawing import draw_boxes, image_grid

_SAMPLES_DRAWN = 8


@contextmanager
def distributed_run(launch_env: LaunchEnv, settings: TrainSettings) -> Iterator[DistributedContext]:
    with silenced(launch_env.rank > 0), init_distributed(launch_env, settings.trainer.device) as dist_ctx:
        yield dist_ctx


def run_single_process(job: Job) -> None:
    device = choose_device(job.settings.trainer.device)
    # Seeds and CUDA graphs go to the current GPU. A negative index changes nothing.
    with torch.cuda.device(device if device.type == "cuda" else -1):
        run_training(job, DistributedContext(device))


def run_training(job: Job, dist_ctx: DistributedContext) -> None:
    """Train to the end, from the folder's checkpoint if it has one, and write metrics.json."""
    if dist_ctx.device.type == "cpu":
        keep_freed_memory()
    cores = _own_cores(dist_ctx)
    if cores < torch.get_num_threads():  # torch counts the machine's, whatever the job's quota
        torch.set_num_threads(cores)
    # The thread count changes rounding, so a run of fixed work keeps it.
    adapts = dist_ctx.device.type == "cpu" and dist_ctx.world_size == 1 and bool(job.settings.trainer.minutes)
    try:
        with adaptive_threads(adapts) as adapt_threads:
            _train(job, dist_ctx, cores, adapt_threads)
    except torch.OutOfMemoryError:
        raise UserError(
            f"Out of memory on {dist_ctx.device}. Pass trainer.gradient_checkpointing=true, split each batch "
            "further with trainer.accumulate=N, or lower model.image_size.\n"
            "With trainer.batch_size=auto and trainer.accumulate=auto, the micro-batches are chosen to fit."
        ) from None


def _train(job: Job, dist_ctx: DistributedContext, cores: int, before_step: Callable[[], None]) -> None:
    task, folder = job.task, job.folder.path
    policy = Policy(job.settings.augment.policy, job.settings.augment.box_only)
    checkpoint = _checkpoint_to_continue(job, dist_ctx)
    batch_size = checkpoint.state.batch_size if checkpoint else None
    framing = Framing.of(checkpoint.metadata) if checkpoint else _fit_framing(job, dist_ctx)
    settings = resolve_auto(job.settings, job.train, framing, dist_ctx, cores, batch_size)
    dtype = choose_precision(settings.trainer.precision, dist_ctx.device)
    store, (mean, std) = _read_images(job, settings, framing, dist_ctx)

    if checkpoint:
        metadata, state = checkpoint.metadata, checkpoint.state
    else:
        metadata = task.build_metadata(settings, job.train, framing, mean, std)
        state = RunState(len(store.records), resolved(settings.trainer.batch_size))
    model = build_model(task, settings, metadata, store.records, dist_ctx, pretrained=checkpoint is None)
    execution = plan_execution(settings, model, dtype, state.batch_size, dist_ctx)
    train_step = build_train_step(settings, model, dtype, execution, dist_ctx)
    if checkpoint:
        train_step.load_state_dict(checkpoint.train_step, checkpoint.ema)
        del checkpoint

    plan = BatchPlan(
        state.image_count,
        state.batch_size,
        execution.micro_batches,
        settings.seed,
        dist_ctx.rank,
        dist_ctx.world_size,
        _sampling_weights(settings, store.records),
    )
    images = TrainingImages(store, task.augmentation(settings, metadata, policy), plan)
    workers = resolved(settings.trainer.workers)
    runner = TaskRunner(task, images, job.val.records, dist_ctx, dtype, workers, settings.challenge)

    schedule = Schedule(resolved(settings.optim.lr), settings.optim, plan.steps_per_epoch, settings.seed)
    epochs, minutes = settings.length
    spent = dist_ctx.broadcast(time.monotonic() - job.started) + state.seconds
    budget = Budget(
        epochs and epochs * plan.steps_per_epoch, minutes and 60 * minutes, time.monotonic() - spent
    )

    if dist_ctx.is_main:
        job.folder.begin(curves_file(state.step))
        job.folder.write_resolved(job.val, values_used(job.settings, settings, metadata, execution))
        _save_batch_image(folder / BATCH_IMAGE, images, metadata.classes)
    log(_describe_run(settings, execution, dtype, dist_ctx))
    if state.step:
        log(f"Resuming at epoch {state.step / plan.steps_per_epoch:.2f}")
    with autotuning(execution.autotuned):
        if (execution.starts_slowly or execution.graphs or dist_ctx.is_distributed) and not state.finished:
            _warm_up(train_step, runner, execution, dist_ctx)
        trainer = Trainer(runner, train_step, schedule, budget, state, settings.trainer, folder, dist_ctx)
        trainer.fit(before_step)
    if dist_ctx.is_main:
        _write_results(job, state, runner.best_predictions, dist_ctx.device)


def _warm_up(
    train_step: TrainStep, runner: TaskRunner, execution: Execution, dist_ctx: DistributedContext
) -> None:
    """Prepare the kernels. In the first step, that would use up a timed warm-up and hold back a stop."""
    if execution.starts_slowly:
        log("Preparing kernels, which can take minutes")
    started = time.monotonic()
    train_step.warm_up(runner.example_micro_batches(), runner.loss)
    # Ranks meet here: one that finds its code in a cache must not start the schedule minutes early.
    (seconds,) = dist_ctx.all_reduce_max(time.monotonic() - started)
    if execution.starts_slowly:
        log(f"Preparing kernels took {seconds:.0f} s")


def _sampling_weights(settings: TrainSettings, records: Sequence[Record]) -> np.ndarray | None:
    if settings.data.balance == "oversample":
        return inverse_frequencies(records)[[patch.labels[0] for patch in records]]
    power = settings.data.rare_class_power
    weights = repeat_factors(records, power, settings.data.undamaged_weight)
    return weights if power or np.ptp(weights) else None


def _write_results(job: Job, state: RunState, predictions: list[Any] | None, device: torch.device) -> None:
    task, folder, records, metrics = job.task, job.folder.path, job.val.records, state.best_metrics
    assert metrics is not None
    if predictions is None:  # a resumed run whose best epoch came before
        predictions = task.predict_records(TorchRuntime(load_model(folder / BEST).place_on(device)), records)
    subject = f"{job.settings.model.name}, epoch {state.best_epoch:g}, on its validation images"
    notes = [f"These images also chose {task.chosen_on_validation}, so the scores are optimistic."]
    scored = Evaluation(records, predictions, metrics, notes)
    task.write_report(folder, subject, scored, state.history, folder / BEST)
    write_json(folder / METRICS, metrics | {"epoch": state.best_epoch})  # last, as it marks the run finished


def _fit_framing(job: Job, dist_ctx: DistributedContext) -> Framing:
    own = job.task.fit_framing(job.settings, job.train) if dist_ctx.is_main else None
    return cast(Framing, dist_ctx.broadcast(own))


def _read_images(
    job: Job, settings: TrainSettings, framing: Framing, dist_ctx: DistributedContext
) -> tuple[PixelStore, list[list[float]]]:
    """Read this rank's share of the images, so that a broken one fails now, and measure mean and std."""
    zoom = max(1, resolved(settings.augment.scale)[1])
    store = PixelStore(job.train.records, framing, zoom, job.train.restorations)
    train = share_cache(store, resolved(settings.data.cache_gb), dist_ctx)
    val = dist_ctx.shard(range(len(job.val.records)))
    with ProgressBar("Reading images", len(train) + len(val)) as bar:
        own = dict(zip(train, store.read(train, bar.advance), strict=True))
        PixelStore(job.val.records, framing).read(val, bar.advance)
    moments = ChainMap(*dist_ctx.all_gather(own))
    return store, mean_and_std([moments[index] for index in range(len(store.records))]).tolist()


def _checkpoint_to_continue(job: Job, dist_ctx: DistributedContext) -> Checkpoint | None:
    path = job.folder.path / LAST
    checkpoint = read_checkpoint(path) if job.folder.is_continued and path.exists() else None
    if len(set(dist_ctx.all_gather(checkpoint and checkpoint.state.step))) > 1:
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


def _own_cores(dist_ctx: DistributedContext) -> int:
    """Count this rank's cores. Slurm gives each rank its own, and other launchers let all share them."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return max(1, usable_cores() // len(dist_ctx.neighbours(allowed)))


def _save_batch_image(path: Path, images: TrainingImages, classes: tuple[str, ...]) -> None:
    samples = [images.sample(number) for number in range(_SAMPLES_DRAWN)]
    drawings = [draw_boxes(s.image, LabelledBoxes(s.boxes, s.labels, classes)) for s in samples]
    write_jpeg(path, image_grid(drawings))


def _describe_run(
    settings: TrainSettings, execution: Execution, dtype: torch.dtype, dist_ctx: DistributedContext
) -> str:
    epochs, minutes = settings.length
    limits = ([counted(epochs, "epoch")] if epochs else []) + ([f"{minutes:g} min"] if minutes else [])
    height, width = resolved(settings.model.image_size)
    stem = "frozen stem, " if settings.model.freeze_stem else ""
    device, ranks = dist_ctx.device, dist_ctx.world_size
    where = f"{ranks} processes on {device.type}" if ranks > 1 else device
    return (
        f"{settings.model.name} at {height} x {width}, {where}, {str(dtype).removeprefix('torch.')}, "
        f"batch {settings.trainer.batch_size}{execution}, "
        f"{settings.optim.name} at {settings.optim.lr:.2g}, {stem}for {' or '.join(limits)}"
    )
