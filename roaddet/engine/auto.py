"""Replacing each `auto` in a run's settings by a value, and listing the values for resolved.yaml."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from roaddet.augment.patches import evidently_lack_direction
from roaddet.config.compose import with_values
from roaddet.config.stored import defining_values
from roaddet.config.train import TrainSettings
from roaddet.core.framing import Framing
from roaddet.core.metadata import ModelMetadata
from roaddet.data.dataset import Dataset
from roaddet.engine.build import Execution
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.optim.optimizers import default_lr
from roaddet.engine.performance.pixel_cache import default_cache_gb
from roaddet.engine.performance.precision import best_precision

_SHORT_RUN_SCALE, _LONG_RUN_SCALE = (0.8, 1.25), (0.5, 1.6)
_SMALLEST_BATCH, _LARGEST_GPU_BATCH = 8, 32
_FEWEST_STEPS_PER_EPOCH = 64
_FEWEST_IMAGES_PER_RANK = 2
_MOST_WORKERS = 8


def resolve_auto(
    settings: TrainSettings,
    train: Dataset,
    framing: Framing,
    dist_ctx: DistributedContext,
    cores: int,
    batch_size: int | None,
) -> TrainSettings:
    """Return `settings` with a value for each `auto`, apart from those that `values_used` adds.

    `batch_size` is that of a resumed run, which keeps it on any hardware.
    """
    model, device, length = settings.model, dist_ctx.device, settings.long_run_weight
    batch = batch_size or _batch_size(settings, len(train.records), dist_ctx)
    can_turn = "augment.quarter_turns" in model.task_spec.own_keys
    rules: dict[str, Callable[[], Any]] = {
        "model.image_size": lambda: framing.image_size,
        "model.drop_path": lambda: round(length * model.family.long_run_drop_path, 3),
        "model.freeze_stem": lambda: model.pretrained != "none",
        "data.cache_gb": lambda: default_cache_gb(dist_ctx),
        "augment.scale": lambda: _scale(length),
        "augment.quarter_turns": lambda: can_turn and evidently_lack_direction(train.classes),
        "optim.lr": lambda: default_lr(settings.optim.name, batch, length, model.lr_factor),
        "trainer.batch_size": lambda: batch,
        "trainer.precision": lambda: best_precision(device),
        "trainer.device": lambda: device.type,
        "trainer.devices": lambda: dist_ctx.local_world_size,
        # On the CPU, the network needs the cores more.
        "trainer.workers": lambda: min(cores // 8 if device.type == "cpu" else cores - 1, _MOST_WORKERS),
    }
    values = {key: rule() for key, rule in rules.items() if attrgetter(key)(settings) == "auto"}
    return with_values(settings, values)


def values_used(
    given: TrainSettings, resolved: TrainSettings, metadata: ModelMetadata, execution: Execution
) -> dict[str, Any]:
    """Return the value of each key that is `auto` in `given`, with those that need the built model."""
    values = defining_values(resolved) | {
        "model.anchors.ratios": metadata.anchors and metadata.anchors.ratios,
        "model.anchors.scale": metadata.anchors and metadata.anchors.scale,
        "trainer.accumulate": execution.micro_batches,
        "trainer.gradient_checkpointing": execution.checkpointing,
        "trainer.sync_bn": execution.sync_bn,
        "trainer.autotune": execution.autotuned,
    }
    return {key: values[key] for key, value in defining_values(given).items() if value == "auto"}


def _scale(long_run_weight: float) -> list[float]:
    ends = zip(_SHORT_RUN_SCALE, _LONG_RUN_SCALE, strict=True)
    return [round(short + long_run_weight * (long - short), 3) for short, long in ends]


def _batch_size(settings: TrainSettings, image_count: int, dist_ctx: DistributedContext) -> int:
    """Choose the global batch. Without a recipe each GPU keeps the batch of a lone one, and so its speed."""
    trainer = settings.trainer
    if trainer.batch_size != "auto":
        return trainer.batch_size
    # A small data set needs updates more than it needs large batches.
    by_data = image_count // _FEWEST_STEPS_PER_EPOCH // _SMALLEST_BATCH * _SMALLEST_BATCH
    if dist_ctx.device.type == "cpu":
        batch = int(np.clip(by_data, _SMALLEST_BATCH, trainer.largest_cpu_batch))
    else:
        each = int(np.clip(by_data, _SMALLEST_BATCH, _LARGEST_GPU_BATCH))
        batch = max(each, min(each, image_count // dist_ctx.world_size) * dist_ctx.world_size)
    return trainer.recipe_batch_size or max(batch, _FEWEST_IMAGES_PER_RANK * dist_ctx.world_size)
