"""From the files that `weights=` names to a predictor of their task."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from roaddet.config.commands import RunningSettings
from roaddet.core import extras
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple
from roaddet.core.task_table import task_spec
from roaddet.formats import combination
from roaddet.tasks.contract import find_task, parity_of

if TYPE_CHECKING:
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.inference.streaming import Streaming


def load_predictor(settings: RunningSettings) -> "Streaming[Any]":
    files, stored = weights_files(settings)
    # Only now, so that mistakes do not wait for the runtimes to load.
    from roaddet.inference.runtimes.choice import Choice, open_runtime

    choice = Choice(settings.runtime, settings.device, settings.half)
    runtimes = [open_runtime(file, choice, parity_of) for file in files]
    task = find_task(runtimes[0].metadata.task)
    for file, runtime in zip(files, runtimes, strict=True):
        if (other := task_spec(runtime.metadata.task)) != task.spec:
            raise UserError(f"{files[0]} is a {task.spec.noun} and {file} a {other.noun}.")
    # The keys that these weights give no use. `unused_keys` has those that settings alone decide.
    for key, owner in task.spec.foreign_keys.items():
        if getattr(settings, key, None):
            raise UserError(f"{key}= applies to {owner.noun}s, and these weights are a {task.spec.noun}'s.")
    if settings.half and not any(map(_can_run_in_half, runtimes)):
        raise UserError(
            "half= applies to torch on a GPU and to runtime=openvino, and these weights run on neither. "
            "Leave it out."
        )
    return task.predictor(runtimes, settings, stored)


def _can_run_in_half(runtime: "Runtime") -> bool:
    converts_later = runtime.name == "torch" and not hasattr(runtime, "model")
    in_openvino = runtime.name == "openvino" or (converts_later and extras.is_installed("openvino"))
    return in_openvino or is_torch_on_a_gpu(runtime)


def is_torch_on_a_gpu(runtime: "Runtime") -> bool:
    return hasattr(runtime, "model") and runtime.model.device.type != "cpu"


def weights_files(settings: RunningSettings) -> tuple[list[Path], combination.Combination | None]:
    """Return the models' own files, and the combination that named them, if one did."""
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
