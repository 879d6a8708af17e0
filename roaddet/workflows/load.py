"""Loading weights for use from Python, and for the commands that run a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.core.schema import Tile, Tta
from roaddet.formats import combination
from roaddet.workflows.config import validated
from roaddet.workflows.settings import RunningSettings, as_tuple

if TYPE_CHECKING:
    from roaddet.inference.predictor import Predictor

AnyPath: TypeAlias = str | os.PathLike[str]


def load(
    weights: AnyPath | Sequence[AnyPath],
    device: str = "auto",
    runtime: str = "auto",
    tta: Tta | None = None,
    tile: Tile | None = None,
    half: bool = False,
) -> "Predictor":
    """The detector in a weights file or an export, or an ensemble of several. It needs no config.

    >>> load("runs/d0/best.pt").predict("road.jpg").names
    """
    keys = {"weights": weights, "device": str(device), "runtime": runtime, "tta": tta, "tile": tile}
    return load_with(validated(keys | {"half": half}, RunningSettings))


def load_with(settings: RunningSettings) -> "Predictor":
    files, stored = weights_files(settings)
    # Only now, so that mistakes do not wait for these to load.
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.runtime_choice import Choice, open_runtime
    from roaddet.inference.views import Viewing

    default = Viewing(stored.tta, stored.tile) if stored else Viewing()
    viewing = Viewing(
        default.tta if settings.tta is None else settings.tta,
        default.tile if settings.tile is None else settings.tile,
    )
    if stored and viewing != default:
        say(f"The thresholds in {settings.weights} were fitted with tta={stored.tta} and tile={stored.tile}.")
    runtimes = [
        open_runtime(file, Choice(settings.runtime, settings.device, settings.half)) for file in files
    ]
    return Predictor(*runtimes, viewing=viewing, fitted=stored.thresholds if stored else None)


def weights_files(settings: RunningSettings) -> tuple[list[Path], combination.Combination | None]:
    """The models' own files, and the combination that named them, if one did."""
    files = list(map(require_weights, as_tuple(settings.weights)))
    combinations = list(filter(combination.is_combination, files))
    if not combinations:
        return files, None
    if len(files) > 1:
        raise UserError(f"{combinations[0]} is a combination already. List the models themselves.")
    stored, files = combination.read(files[0])
    return files, stored


def require_weights(path: Path) -> Path:
    if path.is_dir():
        names = [name for name in ("best.pt", "model.onnx", "model.xml") if (path / name).exists()]
        raise UserError(f"weights={path} is a folder. Did you mean {path / (names or ['best.pt'])[0]}?")
    if not path.is_file():
        hint = " For an ensemble, write weights=[A,B]." if "," in str(path) else ""
        raise UserError(f"weights={path} does not exist.{hint}")
    if path.suffix.lower() == ".bin" and path.with_suffix(".xml").exists():
        raise UserError(f"weights={path} holds tensors alone. Did you mean {path.with_suffix('.xml')}?")
    return path
