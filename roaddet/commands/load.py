"""Loading weights for use from Python, and for the commands that run a model."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from roaddet.commands.output import as_argument
from roaddet.config.commands import RunningSettings
from roaddet.config.compose import validated
from roaddet.core.errors import UserError
from roaddet.core.schema import Tile, Tta
from roaddet.tasks.loading import Weights

if TYPE_CHECKING:
    from roaddet.inference.predictor import Predictor

type AnyPath = str | os.PathLike[str]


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
    settings = running(weights, device, runtime=runtime, tta=tta, tile=tile, half=half, combine=combine)
    return Weights(settings).predictor()


def running(weights: AnyPath | Sequence[AnyPath], device: str, **options: Any) -> RunningSettings:
    return validated(options | {"weights": weights, "device": str(device)}, RunningSettings)


def load_detector(settings: RunningSettings, purpose: str, images: int) -> "Predictor":
    """Load a detector for a command that will run it on about so many images."""
    weights = Weights(settings)
    if not (spec := weights.task.spec).finds_boxes:
        raise UserError(
            f"weights={as_argument(settings.weights)} is a {spec.noun}, and {purpose} needs a detector."
        )
    return weights.predictor_for_command(images)
