"""Loading weights for use from Python, and for the commands that run a model."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from roaddet.commands.output import as_argument
from roaddet.config.commands import RunningSettings
from roaddet.config.compose import validated
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.errors import UserError
from roaddet.core.schema import Tile, Tta
from roaddet.core.task_table import task_spec
from roaddet.tasks.loading import is_torch_on_a_gpu, load_predictor

if TYPE_CHECKING:
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.streaming import Streaming

AnyPath: TypeAlias = str | os.PathLike[str]


def load(
    weights: AnyPath | Sequence[AnyPath],
    device: str = "auto",
    runtime: str = "auto",
    tta: Tta | None = None,
    tile: Tile | None = None,
    half: bool = False,
    combine: str | None = None,
) -> Any:
    """Load the detector or classifier in a weights file or an export, or an ensemble of several.

    >>> load("runs/d0/best.pt").predict("road.jpg").names
    """
    return load_predictor(
        running(weights, device, runtime=runtime, tta=tta, tile=tile, half=half, combine=combine)
    )


def running(weights: AnyPath | Sequence[AnyPath], device: str, **options: Any) -> RunningSettings:
    return validated(options | {"weights": weights, "device": str(device)}, RunningSettings)


def load_detector(settings: RunningSettings, purpose: str) -> "Predictor":
    predictor = load_with(settings)
    if not (spec := task_spec(predictor.metadata.task)).finds_boxes:
        raise UserError(
            f"weights={as_argument(settings.weights)} is a {spec.noun}, and {purpose} needs a detector."
        )
    return cast("Predictor", predictor)


def load_with(settings: RunningSettings) -> "Streaming[Any]":
    """Load for a command. Unlike `load`, this tunes the process's allocator for torch on the CPU."""
    predictor = load_predictor(settings)
    if any(runtime.name == "torch" and not is_torch_on_a_gpu(runtime) for runtime in predictor.runtimes):
        keep_freed_memory()
    return predictor
