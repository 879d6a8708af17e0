"""Loading weights for use from Python, and for the commands that run a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from roaddet.commands.output import as_argument
from roaddet.config.commands import RunningSettings
from roaddet.config.compose import validated
from roaddet.core import extras
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import as_tuple
from roaddet.core.schema import Tile, Tta
from roaddet.formats import combination
from roaddet.tasks.contract import parity_of

if TYPE_CHECKING:
    from roaddet.inference.class_predictor import ClassPredictor
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.runtimes.base import Runtime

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
    """The detector or classifier in a weights file or an export, or an ensemble of several.

    >>> load("runs/d0/best.pt").predict("road.jpg").names
    """
    return _load(running(weights, device, runtime=runtime, tta=tta, tile=tile, half=half, combine=combine))


def running(weights: AnyPath | Sequence[AnyPath], device: str, **options: Any) -> RunningSettings:
    defaults = {"runtime": "auto", "half": False, "tta": None, "tile": None, "combine": None}
    return validated(defaults | options | {"weights": weights, "device": str(device)}, RunningSettings)


def load_detector(settings: RunningSettings, purpose: str) -> "Predictor":
    from roaddet.inference.predictor import Predictor

    predictor = load_with(settings)
    if not isinstance(predictor, Predictor):
        raise UserError(
            f"weights={as_argument(settings.weights)} is a classifier, and {purpose} needs a detector."
        )
    return predictor


def load_with(settings: RunningSettings) -> "Predictor | ClassPredictor":
    """Load for a command. Unlike `load`, this tunes the process's allocator for torch on the CPU."""
    predictor = _load(settings)
    if any(runtime.name == "torch" and not _is_torch_on_a_gpu(runtime) for runtime in predictor.runtimes):
        keep_freed_memory()
    return predictor


def _load(settings: RunningSettings) -> "Predictor | ClassPredictor":
    files, stored = weights_files(settings)
    # Only now, so that mistakes do not wait for these to load.
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.runtimes.choice import Choice, open_runtime
    from roaddet.inference.views import ViewOptions

    default = ViewOptions(stored.tta, stored.tile) if stored else ViewOptions()
    view_options = ViewOptions(
        default.tta if settings.tta is None else settings.tta,
        default.tile if settings.tile is None else settings.tile,
    )
    if stored and view_options != default:
        options = f"tta={stored.tta} and tile={stored.tile}".lower()
        log(f"The thresholds in {settings.weights} were fitted with {options}.")
    runtimes = [
        open_runtime(file, Choice(settings.runtime, settings.device, settings.half), parity_of)
        for file in files
    ]
    by_task = {runtime.metadata.task: file for runtime, file in zip(runtimes, files, strict=True)}
    if len(by_task) > 1:
        raise UserError(f"{by_task['classification']} is a classifier and {by_task['detection']} a detector.")
    _refuse_unused_keys(settings, runtimes)
    if "classification" in by_task:
        return _classifiers(runtimes, settings)
    classes = {name for runtime in runtimes for name in runtime.metadata.classes}
    if stored and (unknown := [name for name in stored.thresholds if name not in classes]):
        raise UserError(
            f"{settings.weights}: no model has the class {unknown[0]}.{did_you_mean(unknown[0], classes)}"
        )
    return Predictor(*runtimes, view_options=view_options, fitted=stored.thresholds if stored else None)


def _refuse_unused_keys(settings: RunningSettings, runtimes: "Sequence[Runtime]") -> None:
    """Refuse the keys that these weights give no use. `unused_keys` has those that settings alone decide."""
    classifies = runtimes[0].metadata.task == "classification"
    is_alone = len(runtimes) == 1 and runtimes[0].metadata.architecture != "vote"
    rules = (
        ("tile", classifies, "detectors, and these weights are a classifier's"),
        ("challenge", classifies, "detectors, and these weights are a classifier's"),
        ("combine", not classifies, "classifiers. The boxes of detectors are fused"),
        ("combine", is_alone, "several classifiers, as in weights=[A,B]"),
        (
            "half",
            not any(map(_can_run_in_half, runtimes)),
            "torch on a GPU and to runtime=openvino, and these weights run on neither. Leave it out",
        ),
    )
    for key, is_unused, use in rules:
        if is_unused and getattr(settings, key, None):
            raise UserError(f"{key}= applies to {use}.")


def _can_run_in_half(runtime: "Runtime") -> bool:
    converts_later = runtime.name == "torch" and not hasattr(runtime, "model")
    in_openvino = runtime.name == "openvino" or (converts_later and extras.is_installed("openvino"))
    return in_openvino or _is_torch_on_a_gpu(runtime)


def _is_torch_on_a_gpu(runtime: "Runtime") -> bool:
    return hasattr(runtime, "model") and runtime.model.device.type != "cpu"


def _classifiers(runtimes: "Sequence[Runtime]", settings: RunningSettings) -> "ClassPredictor":
    from roaddet.inference.class_predictor import ClassPredictor

    votes: list[Any] = [runtime for runtime in runtimes if runtime.metadata.architecture == "vote"]
    if not votes:
        return ClassPredictor(*runtimes, rule=settings.combine or "average", mirrors=bool(settings.tta))
    if len(runtimes) > 1:
        raise UserError("A vote is a combination already. List its members instead.")
    vote = votes[0].metadata
    rule = settings.combine or vote.rule
    return ClassPredictor(
        *votes[0].voters, classes=vote.classes, rule=rule, stacker=vote.stacker, mirrors=bool(settings.tta)
    )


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
