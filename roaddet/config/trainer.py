"""The settings of the loop and the optimiser. conf/train.yaml and conf/optim/ explain each.

A default here is for the config.yaml of a run that began before the key existed.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from roaddet.core.schema import Count, DeviceName, NonNegative, Positive, Schema, Share

Auto = Literal["auto"]
PrecisionName = Literal["auto", "bf16", "fp16", "fp32"]


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the lower end first")
    return pair


Rising = AfterValidator(_rising)


class TrainerSettings(Schema):
    epochs: Count | None
    minutes: Positive | None
    batch_size: Annotated[int, Field(ge=1, le=65536)] | Auto
    recipe_batch_size: Count | None
    accumulate: Count | Auto
    gradient_checkpointing: bool | Auto
    precision: PrecisionName
    device: DeviceName
    devices: Annotated[int, Field(ge=1, le=256)] | Auto
    sync_bn: bool | Auto
    workers: Annotated[int, Field(ge=0, le=256)] | Auto
    clip_norm: Positive | None
    ema_decay: Annotated[float, Field(ge=0, lt=1)]
    monitor: Literal["AP50", "AP", "F1", "accuracy", "kappa"]
    patience: Count | None
    val_every: Count
    checkpoint_minutes: NonNegative
    compile: bool | Auto = False
    cuda_graphs: bool = True
    autotune: bool | Auto = "auto"
    largest_cpu_batch: Annotated[int, Field(ge=8)] = 8


class OptimSettings(Schema):
    name: Literal["adamw", "muon", "sgd"]
    lr: Positive | Auto
    backbone_lr_factor: Positive
    momentum: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: NonNegative
    warmup_epochs: NonNegative
    warmup_lr: NonNegative
    final_lr: NonNegative
    cooldown: Annotated[float, Field(ge=0, lt=1)]
    noise: Annotated[tuple[Share, Share], Rising] | None
