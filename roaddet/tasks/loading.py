"""From the files that `weights=` names to a predictor of their task."""

from pathlib import Path
from typing import Any

from roaddet.config.commands import RunningSettings
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple
from roaddet.core.task_table import task_spec
from roaddet.formats import combination
from roaddet.tasks.contract import find_task, parity_of


class Weights:
    """The models that `weights=` names. Their task and classes are known before their runtime is chosen."""

    def __init__(self, settings: RunningSettings) -> None:
        files, self.combination = weights_files(settings)
        # Only now, so that mistakes do not wait for the runtimes to load.
        from roaddet.inference.runtimes.choice import ModelFile

        self._settings, self.files = settings, files
        options = settings.runtime, settings.device, settings.half
        self._models = [ModelFile(file, parity_of, *options) for file in files]
        self.classes = tuple(dict.fromkeys(name for each in self._models for name in each.metadata.classes))
        self.task = find_task(self._models[0].metadata.task)
        spec = self.task.spec
        for file, model in zip(files, self._models, strict=True):
            if (other := task_spec(model.metadata.task)) != spec:
                raise UserError(f"{files[0]} is a {spec.noun} and {file} a {other.noun}.")
        # The keys that these weights give no use. `unused_keys` has those that settings alone decide.
        for key, owner in spec.foreign_keys.items():
            if getattr(settings, key, None):
                raise UserError(f"{key}= applies to {owner.noun}s, and these weights are a {spec.noun}'s.")

    def predictor(self, images: int | None = None) -> Any:
        """Build the task's predictor, in the runtime that suits so many images. None stands for many."""
        from roaddet.inference.views import ViewOptions

        settings, defaults = self._settings, self.combination or ViewOptions()
        views = ViewOptions(settings.tta or defaults.tta, settings.tile or defaults.tile)
        passes = None if images is None else images * views.passes_per_image
        runtimes = [model.runtime(passes) for model in self._models]
        if settings.half and not any(
            each.name == "openvino" or (each.name == "torch" and each.is_on_gpu) for each in runtimes
        ):
            raise UserError(
                "half= applies to torch on a GPU and to runtime=openvino, and these weights run on neither. "
                "Leave it out."
            )
        return self.task.predictor(runtimes, settings, self.combination)

    def predictor_for_command(self, images: int | None) -> Any:
        """Build the predictor, and tune the process's allocator if it runs torch on the CPU."""
        predictor = self.predictor(images)
        if any(each.name == "torch" and not each.is_on_gpu for each in predictor.runtimes):
            keep_freed_memory()
        return predictor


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


def is_torch_file(weights: Path) -> bool:
    """Tell whether the weights are a run's own file, and no export or combination."""
    return weights.suffix.lower() not in (".onnx", ".xml", ".json")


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
