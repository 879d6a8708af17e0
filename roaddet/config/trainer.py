"""The settings of the loop and the optimiser."""

from typing import Annotated, Literal

from pydantic import Field

from roaddet.config.keys import REQUIRED, Is, key
from roaddet.core.schema import Count, DeviceName, NonNegative, Positive, Rising, Schema, Share

Auto = Literal["auto"]
PrecisionName = Literal["auto", "bf16", "fp16", "fp32"]


def resolved[Value](value: Value | Auto) -> Value:
    """Return a key's value, once `engine.auto.resolve_auto` has replaced its `auto`."""
    assert value != "auto"
    return value


class TrainerSettings(Schema):
    epochs: Count | None = key(None, "the length (100); or trainer.minutes=, scoring included", Is.MAIN)
    minutes: Positive | None = key(None, "for the whole command; with epochs, whichever ends first")
    batch_size: Annotated[int, Field(ge=1, le=65536)] | Auto = key(
        "auto", "images per update, over all processes: the recipe's, or 8 to 32 for each GPU"
    )
    recipe_batch_size: Count | None = key(None, "a published recipe's batch, which `auto` takes")
    accumulate: Count | Auto = key(
        "auto", "micro-batches for each process's share: as few as fit in memory", Is.HARDWARE
    )
    gradient_checkpointing: bool | Auto = key(
        "auto", "on where two images would not fit without", Is.RESOURCE
    )
    precision: PrecisionName = key("auto", "bf16, fp16 or fp32", Is.HARDWARE)
    device: DeviceName = key("auto", "cpu, cuda, cuda:N or mps", Is.RESOURCE)
    devices: Annotated[int, Field(ge=1, le=256)] | Auto = key(
        "auto", "processes per node; by default one for each GPU", Is.MAIN, Is.HARDWARE
    )
    sync_bn: bool | Auto = key(
        "auto", "batch-norm statistics over all GPUs: on where each takes under 8 images at once", Is.HARDWARE
    )
    workers: Annotated[int, Field(ge=0, le=256)] | Auto = key(
        "auto", "processes that load images", Is.RESOURCE
    )
    clip_norm: Positive | None = key(10.0, "the largest norm of a step's gradient")
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = key(
        0.9998, "the limit that the average's decay warms up to"
    )
    monitor: str = key("AP50", "picks best.pt: AP50, AP or F1; for a classifier accuracy, kappa or F1")
    patience: Count | None = key(50, "epochs without a better score before stopping")
    val_every: Count = key(1, "epochs between validations")
    checkpoint_minutes: NonNegative = key(5, "at most, between saves of last.pt", Is.RESOURCE)
    compile: bool = key(False, "torch.compile, which takes minutes to start", Is.RESOURCE)
    cuda_graphs: bool = key(
        True, "replay the network's kernels, unless norms are synchronised or memory is short", Is.RESOURCE
    )
    autotune: bool | Auto = key(
        "auto", "cuDNN times its kernels first: on in a long GPU run without graphs", Is.RESOURCE
    )
    largest_cpu_batch: Annotated[int, Field(ge=8)] = key(8, "the largest batch that `auto` chooses on a CPU")


class OptimSettings(Schema):
    name: Literal["adamw", "muon", "sgd"] = key(REQUIRED, "adamw, muon or sgd")
    lr: Positive | Auto = key("auto", "the peak; `auto` follows the batch size")
    backbone_lr_factor: Positive = key(1.0, "for a pretrained backbone")
    momentum: Annotated[float, Field(ge=0, lt=1)] = key(0.9, "of SGD and Muon, and AdamW's first beta")
    weight_decay: NonNegative = key(REQUIRED, "on weights, and not on biases or norms")
    warmup_epochs: NonNegative = key(3, "the warm-up's length, and at most 5% of the run")
    warmup_lr: NonNegative = key(1e-5, "the rate at which the warm-up starts")
    final_lr: NonNegative = key(1e-5, "the rate at which the schedule ends")
    cooldown: Annotated[float, Field(ge=0, lt=1)] = key(0.0, "the share of the run to spend at final_lr")
    noise: Annotated[tuple[Share, Share], Rising] | None = key(
        (0.3, 0.9), "the part of the run in which each epoch's rate varies at random"
    )
