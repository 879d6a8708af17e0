"""The model of a run, on its device and set up to train as fast as its memory allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from timm.layers import convert_sync_batchnorm

from roaddet.config.train import TrainSettings
from roaddet.config.trainer import resolved
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.metadata import ModelMetadata
from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.optim.optimizers import build_optimizer
from roaddet.engine.performance import memory
from roaddet.engine.performance.compilation import compile_blocks, compiler_problem
from roaddet.engine.performance.cuda_graphs import capture_cuda_graphs
from roaddet.engine.task import TrainingTask
from roaddet.engine.train_step import TrainStep
from roaddet.models.contract import Trainable
from roaddet.models.layers.gradient_checkpointing import enable_checkpointing
from roaddet.models.layers.norms import freeze_norms, trains_on_one_image

# With fewer images, a GPU's own batch-norm statistics are too noisy.
_FEWEST_IMAGES_UNSYNCHRONISED = 8


@dataclass(frozen=True)
class Execution:
    """How a step runs. Beyond rounding and what batch norm sees at once, it changes no result."""

    micro_batches: int
    checkpointing: bool
    compiled: bool
    graphs: bool
    autotuned: bool = False
    sync_bn: bool = False

    @property
    def starts_slowly(self) -> bool:
        return self.compiled or self.autotuned

    def __str__(self) -> str:
        options = {
            "synchronised batch norm": self.sync_bn,
            "gradient checkpointing": self.checkpointing,
            "torch.compile": self.compiled,
            "CUDA graphs": self.graphs,
            "cuDNN autotuning": self.autotuned,
        }
        used = " and ".join(name for name, is_used in options.items() if is_used)
        split = f" in {self.micro_batches} micro-batches" if self.micro_batches > 1 else ""
        return f"{split} with {used}" if used else split


def build_model(
    task: TrainingTask,
    settings: TrainSettings,
    metadata: ModelMetadata,
    records: Sequence[Record],
    dist_ctx: DistributedContext,
    pretrained: bool,
) -> Trainable:
    torch.manual_seed(settings.seed)
    source = settings.model.pretrained if pretrained and dist_ctx.is_main else "none"
    model = task.build_model(settings, metadata, records, source)
    model.place_on(dist_ctx.device)
    dist_ctx.broadcast_tensors([*model.parameters(), *model.buffers()])
    if resolved(settings.model.freeze_stem):
        for layer in model.stem():
            layer.requires_grad_(False)
    return model


def plan_execution(
    settings: TrainSettings,
    model: Trainable,
    dtype: torch.dtype,
    batch_size: int,
    dist_ctx: DistributedContext,
) -> Execution:
    trainer, world_size = settings.trainer, dist_ctx.world_size
    if batch_size < world_size:
        raise UserError(f"A batch of {batch_size} cannot be shared by {world_size} processes. Use fewer.")
    image = torch.zeros(1, *model.metadata.image_size, 3, device=model.device)
    share = batch_size / world_size
    needs = memory.measure_activations(model, model.blocks(), image, dtype)
    own_room = memory.room_for_activations(model, dist_ctx.device, dist_ctx.ranks_on_device)
    room = min(dist_ctx.all_gather(own_room))
    micro_batches, checkpointing = memory.fit_batch(
        math.ceil(share), needs, room, trainer.accumulate, trainer.gradient_checkpointing
    )
    # Synchronised norms need every rank to take as many micro-batches, so none can be empty.
    if micro_batches > batch_size // world_size and batch_size % world_size:
        advice = f"For less memory, use a batch that {world_size} divides."
        log(f"Some ranks must take two images at once. {advice}")
    micro_batches = min(micro_batches, batch_size // world_size)
    smallest_micro_batch = batch_size // (micro_batches * world_size)
    is_small = smallest_micro_batch < _FEWEST_IMAGES_UNSYNCHRONISED
    wants_sync = is_small if trainer.sync_bn == "auto" else trainer.sync_bn
    is_cuda = dist_ctx.device.type == "cuda"
    sync_bn = wants_sync and is_cuda and dist_ctx.is_distributed and not settings.model.freeze_norms
    has_own_statistics = not (settings.model.freeze_norms or sync_bn)
    if smallest_micro_batch == 1 and has_own_statistics and not trains_on_one_image(model, image):
        raise UserError(
            f"A batch norm of {model.metadata.architecture} would get a single value from a single image. "
            "Raise trainer.batch_size, lower trainer.accumulate, or pass model.freeze_norms=true."
        )

    if trainer.compile and (problem := compiler_problem(dist_ctx.device)):
        raise UserError(f"trainer.compile=true, but torch.compile does not work here: {problem}.")
    # A graph keeps its activations for good, and validation needs room beside them.
    fits = not checkpointing and memory.leaves_room_to_validate(math.ceil(share / micro_batches), needs, room)
    # Synchronised norms talk to the other ranks in mid-pass, and a graph has one shape.
    has_one_shape = micro_batches == 1 or batch_size % (micro_batches * world_size) == 0
    graphs = trainer.cuda_graphs and is_cuda and fits and has_one_shape and not sync_bn
    # Trying each convolution's kernels can take a minute, and has not been run together with graphs.
    is_long = settings.long_run_weight == 1
    autotunes = is_long and not graphs if trainer.autotune == "auto" else trainer.autotune
    return Execution(micro_batches, checkpointing, trainer.compile, graphs, autotunes and is_cuda, sync_bn)


def build_train_step(
    settings: TrainSettings,
    model: Trainable,
    dtype: torch.dtype,
    execution: Execution,
    dist_ctx: DistributedContext,
) -> TrainStep:
    trainer = settings.trainer
    backbone_factor = 1.0 if settings.model.pretrained == "none" else settings.optim.backbone_lr_factor
    optimizer = build_optimizer(model, settings.optim, model.backbone, backbone_factor)
    train_step = TrainStep(
        model, optimizer, trainer.ema_decay, trainer.clip_norm, dist_ctx, dtype == torch.float16
    )
    # After the train step has made its copy for the EMA, which is only ever scored and saved.
    if execution.sync_bn:
        # Not torch's converter, which drops the activation that timm folds into its norm layers.
        convert_sync_batchnorm(model, dist_ctx.device_group)
    if settings.model.freeze_norms:
        freeze_norms(model)
    elif resolved(settings.model.freeze_stem):
        for layer in model.stem():
            freeze_norms(layer)
    if execution.compiled:
        compile_blocks(model.blocks())
    if execution.checkpointing:
        for block in model.blocks():
            enable_checkpointing(block)
    if execution.graphs:
        capture_cuda_graphs(model, dtype)
    return train_step
