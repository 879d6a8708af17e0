"""Loading weights for use from Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from roaddet.core.errors import UserError
from roaddet.core.files import usable_path

if TYPE_CHECKING:
    from roaddet.inference.predictor import Predictor


def load(weights: str | os.PathLike[str], device: str = "auto") -> "Predictor":
    """The detector in a weights file. It needs no config and no network.

    >>> load("runs/d0/best.pt").predict("road.jpg").names
    """
    path = usable_path(Path(weights))
    if not path.is_file():
        problem = f"is a folder. Did you mean {path / 'best.pt'}?" if path.is_dir() else "does not exist."
        raise UserError(f"weights={path} {problem}")
    # Only now, so that mistakes do not wait for torch to load.
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.torch_runtime import TorchRuntime

    return Predictor(TorchRuntime.load(path, str(device)))
