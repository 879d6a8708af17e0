"""Putting a run together from its settings and data, and running it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from roaddet.augment.pipeline import Augmentation
from roaddet.augment.policy import Policy
from roaddet.core import challenge
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import counted, say
from roaddet.core.errors import UserError
from roaddet.core.labelled import LabelledBoxes
from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.core.parallel import usable_cores
from roaddet.core.progress import ProgressBar
from roaddet.data.dataset import Dataset
from roaddet.data.pixels import PixelStore
from roaddet.formats.images import write_jpeg
from roaddet.models import anchors
from roaddet.models.detector import Detector
from roaddet.models.devices import choose_device
from roaddet.models.factory import build_detector
from roaddet.models.pretrained import load_pretrained
from roaddet.models.weights import is_ours, metadata_of, read_tensor_file
from roaddet.report.drawing import contact_sheet, draw_boxes
from roaddet.training.budget import Budget
from roaddet.training.checkpoint import LAST, RunState, read_checkpoint
from roaddet.training.detection_task import DetectionTask
from roaddet.training.learner import Learner
from roaddet.training.loading import BatchPlan, TrainingImages
from roaddet.training.memory import pieces_to_fit
from roaddet.training.optimizers import build_optimizer, peak_lr
from roaddet.training.precision import choose_precision
from roaddet.training.schedule import Schedule
from roaddet.training.trainer import Trainer
from roaddet.workflows.run_folder import BATCH_PICTURE, RunFolder
from roaddet.workflows.settings import TrainSettings

_BATCH_SIZES = {"cpu": 8, "cuda": 32}
_SHORT_RUN_SCALE, _LONG_RUN_SCALE = (0.8, 1.25), (0.5, 1.6)
_LONG_RUN_DROP_PATH = 0.2
_MOST_WORKERS = 8
_PICTURED_SAMPLES = 8


def run_training(
    settings: TrainSettings, train: Dataset, val: Dataset, run: RunFolder, started: float
) -> dict[str, Any]:
    """Train, from the folder's checkpoint if it has one. Returns the metrics of best.pt."""
    folder = run.path
    device = choose_device(settings.trainer.device)
    if device.type == "cpu":
        keep_freed_memory()
    policy = Policy(settings.augment.policy, settings.augment.box_only)
    scale = settings.augment.scale
    if scale == "auto":
        scale = _LONG_RUN_SCALE if settings.is_long_run else _SHORT_RUN_SCALE

    store = PixelStore(train.records, settings.model.image_size, zoom=max(1, scale[1]))
    with ProgressBar("Reading images", len(train.records) + len(val.records)) as bar:
        mean, std = store.read_all(settings.data.cache_gb * 2**30, bar.advance).tolist()
        PixelStore(val.records, settings.model.image_size).read_all(on_image=bar.advance)

    checkpoint = read_checkpoint(folder / LAST) if run.is_continued and (folder / LAST).exists() else None
    if checkpoint:
        metadata, state = checkpoint.metadata, checkpoint.state
        if (state.image_count, metadata.classes) != (len(train.records), train.classes):
            raise UserError(
                f"The data changed since this run began with {state.image_count:,} images of "
                f"{', '.join(metadata.classes)}. Start a new run with model.pretrained={folder / LAST}."
            )
    else:
        metadata = _describe_model(settings, train, mean, std)
        state = RunState(len(train.records), _batch_size(settings, device, len(train.records)))

    torch.manual_seed(settings.seed)
    drop_path = settings.model.drop_path
    if drop_path == "auto":
        drop_path = _LONG_RUN_DROP_PATH if settings.is_long_run else 0.0
    detector = build_detector(metadata, settings.model.loss, drop_path)
    if not checkpoint:
        load_pretrained(detector, settings.model.pretrained)
    detector.place_on(device)

    dtype = choose_precision(settings.trainer.precision, device)
    optimizer = build_optimizer(detector, settings.optim)
    learner = Learner(
        detector, optimizer, settings.trainer.ema_decay, settings.trainer.clip_norm, dtype == torch.float16
    )
    if checkpoint:
        learner.load_state_dict(checkpoint.learner, checkpoint.average)
        del checkpoint

    plan = BatchPlan(
        state.image_count, state.batch_size, _pieces(settings, detector, dtype, state), settings.seed
    )
    augmentation = Augmentation(
        metadata.image_size, metadata.padding_colour, policy, settings.augment.flip, scale
    )
    images = TrainingImages(store, augmentation, plan)
    run.begin()
    _save_batch_picture(folder / BATCH_PICTURE, images, metadata.classes)
    year = settings.challenge or challenge.infer_year(metadata.classes)
    task = DetectionTask(images, val.records, device, dtype, _workers(settings, device), year)

    lr = peak_lr(settings.optim, state.batch_size, settings.is_long_run, settings.model.lr_factor)
    schedule = Schedule(lr, settings.optim, plan.steps_per_epoch, settings.seed)
    epochs, minutes = settings.length
    budget = Budget(
        epochs and epochs * plan.steps_per_epoch, minutes and 60 * minutes, started - state.seconds
    )
    _announce(settings, device, dtype, plan, lr, state)
    try:
        Trainer(task, learner, schedule, budget, state, settings.trainer, folder).fit()
    except torch.OutOfMemoryError:
        raise UserError(
            f"Out of memory on {device} with a batch of {plan.batch_size}. "
            f"Raise trainer.accumulate from {plan.pieces}, or lower model.image_size."
        ) from None
    assert state.best_metrics is not None
    return state.best_metrics | {"epoch": state.best_epoch}


def _describe_model(settings: TrainSettings, train: Dataset, mean: Any, std: Any) -> ModelMetadata:
    model = settings.model
    box_sides = anchors.sides_at_input(train.records, model.image_size)
    ratios, scale = model.anchors.ratios, model.anchors.scale
    earlier = _earlier_model(model.pretrained_file)
    if earlier and earlier.classes == train.classes:
        # Its prediction layers stay of use only with its own anchors and normalisation.
        fitted, mean, std = earlier.anchors, earlier.mean, earlier.std
    else:
        fitted = anchors.fit_anchors(box_sides, model.anchors.count, settings.data.seed)
    shapes = AnchorShapes(
        ratios=fitted.ratios if ratios == "auto" else ratios, scale=fitted.scale if scale == "auto" else scale
    )
    stock, fit = anchors.measure_fit(box_sides, anchors.STOCK), anchors.measure_fit(box_sides, shapes)
    say(
        f"Anchors: {counted(len(shapes.ratios), 'ratio')} at scale {shapes.scale:g}, mean best IoU "
        f"{fit.mean_best_iou:.3f} (stock anchors: {stock.mean_best_iou:.3f})"
    )
    return ModelMetadata(
        architecture=model.name,
        classes=train.classes,
        image_size=model.image_size,
        mean=mean,
        std=std,
        anchors=shapes,
    )


def _earlier_model(path: Path | None) -> ModelMetadata | None:
    if path is None:
        return None
    contents = read_tensor_file(path)
    return metadata_of(contents, path) if is_ours(contents) else None


def _batch_size(settings: TrainSettings, device: torch.device, image_count: int) -> int:
    if settings.trainer.batch_size != "auto":
        return settings.trainer.batch_size
    # A small data set needs updates more than it needs large batches.
    return int(np.clip(image_count // 512 * 8, _BATCH_SIZES["cpu"], _BATCH_SIZES[device.type]))


def _pieces(settings: TrainSettings, detector: Detector, dtype: torch.dtype, state: RunState) -> int:
    if settings.trainer.accumulate != "auto":
        return min(settings.trainer.accumulate, state.batch_size)
    image = detector.pixel_mean.new_zeros(1, *detector.metadata.image_size, 3)
    return pieces_to_fit(detector, image, dtype, state.batch_size)


def _workers(settings: TrainSettings, device: torch.device) -> int:
    if settings.trainer.workers != "auto":
        return settings.trainer.workers
    # On the CPU, the network needs the cores more.
    return min(_MOST_WORKERS, usable_cores() - 1 if device.type == "cuda" else usable_cores() // 8)


def _save_batch_picture(path: Path, images: TrainingImages, classes: tuple[str, ...]) -> None:
    samples = [images.sample(number) for number in range(_PICTURED_SAMPLES)]
    pictures = [draw_boxes(s.image, LabelledBoxes(s.boxes, s.labels, classes)) for s in samples]
    write_jpeg(path, contact_sheet(pictures))


def _announce(
    settings: TrainSettings,
    device: torch.device,
    dtype: torch.dtype,
    plan: BatchPlan,
    lr: float,
    state: RunState,
) -> None:
    epochs, minutes = settings.length
    limits = ([counted(epochs, "epoch")] if epochs else []) + ([f"{minutes:g} min"] if minutes else [])
    height, width = settings.model.image_size
    pieces = f" in {plan.pieces} pieces" if plan.pieces > 1 else ""
    say(
        f"{settings.model.name} at {height} x {width} on {device} in {str(dtype).removeprefix('torch.')}, "
        f"batch {plan.batch_size}{pieces}, {settings.optim.name} at {lr:.2g}, for {' or '.join(limits)}"
    )
    if state.step:
        say(f"Resuming at epoch {state.step / plan.steps_per_epoch:.2f}")
