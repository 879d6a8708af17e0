"""Which library runs a weights file, and the conversions that are kept for the next time."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from roaddet.core import extras
from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write, file_digest, read_bytes
from roaddet.core.gpus import may_have_gpus
from roaddet.core.metadata import MAX_GRAPH_BYTES
from roaddet.inference.parity import Parity
from roaddet.inference.runtimes.base import SETTING_UP, GraphRuntime, Outputs, Runtime
from roaddet.inference.runtimes.onnx_runtime import OnnxRuntime
from roaddet.inference.runtimes.openvino_runtime import OpenVinoRuntime
from roaddet.models.families import family_of

if TYPE_CHECKING:
    from roaddet.inference.runtimes.torch_runtime import TorchRuntime

_OWN_RUNTIMES = {".onnx": "onnx", ".xml": "openvino"}
_LIBRARIES = {"openvino": "openvino", "onnx": "onnxruntime"}  # the fastest first
# About where the time saved equals that of converting, for small and large models alike.
_PIXELS_TO_REPAY = 200 * 384**2
_CONVERSIONS_KEPT = 8


@dataclass(frozen=True)
class Choice:
    """How a user wants a model to run."""

    runtime: str = "auto"  # torch, onnx or openvino
    device: str = "auto"
    half: bool = False  # 16-bit arithmetic, in which scores depend on the processor

    def torch(self, path: Path) -> "TorchRuntime":
        from roaddet.inference.runtimes.torch_runtime import TorchRuntime

        return TorchRuntime.load(path, self.device, self.half)

    def graph(self, content: bytes, path: Path) -> GraphRuntime:
        if self.runtime == "openvino":
            return OpenVinoRuntime(content, path, self.half)
        return OnnxRuntime(content, path, self.device)


def open_runtime(path: Path, choice: Choice, parity_of: Callable[[str], Parity]) -> Runtime:
    """Open a weights file or an export. `parity_of` gives a task's check of a conversion."""
    own = _OWN_RUNTIMES.get(path.suffix.lower())
    name = own if own and choice.runtime == "auto" else choice.runtime
    if name == "openvino" and choice.device.startswith("cuda"):
        raise UserError(f"OpenVINO does not run on device={choice.device}. Use auto or cpu.")
    if name in _LIBRARIES and choice.device == "mps":
        raise UserError(f"runtime={name} does not run on device=mps. Use auto or cpu.")
    if own:
        if name not in (own, "openvino"):
            raise UserError(f"runtime={name} cannot run {path}. Leave the key out, or give a best.pt.")
        return replace(choice, runtime=name).graph(read_bytes(path, MAX_GRAPH_BYTES), path)
    on_cpu = Choice(device="cpu")
    if name in _LIBRARIES:
        extras.require("export", f"runtime={name}", "onnx", _LIBRARIES[name])
        conversion = _Conversion(path, choice, parity_of)
        return conversion.cached() or conversion.make(on_cpu.torch(path))

    installed = [each for each, library in _LIBRARIES.items() if extras.is_installed("onnx", library)]
    if name == "torch" or not installed or _uses_gpu(choice.device):
        return choice.torch(path)
    conversion = _Conversion(path, Choice(installed[0], "cpu", choice.half), parity_of)
    if cached := conversion.cached():
        return cached
    source = on_cpu.torch(path)
    return source if family_of(source.metadata).is_fitted else _TorchUntilItPays(source, conversion)


class _Conversion:
    """The ONNX graph of a torch file. With a cached one, nothing waits for torch to load."""

    def __init__(self, path: Path, choice: Choice, parity_of: Callable[[str], Parity]) -> None:
        self._path, self._choice, self._parity_of = path, choice, parity_of
        self._file = self._cache_file()

    def cached(self) -> Runtime | None:
        with suppress(UserError):
            return self._choice.graph(read_bytes(self._file, MAX_GRAPH_BYTES), self._file)
        return None

    def make(self, source: "TorchRuntime") -> Runtime:
        from roaddet.inference.runtimes.conversion import to_onnx

        graph, name = to_onnx(source.model).SerializeToString(), self._path.with_suffix(".onnx")
        runtime = replace(self._choice, half=False).graph(graph, name)
        self._parity_of(source.metadata.task).check_float(
            source, runtime.suited_to(sys.maxsize), synthetic_count=1
        )
        with suppress(OSError, UserError):
            if self._cache_file() == self._file:  # a run in training replaces its weights
                with atomic_write(self._file, binary=True) as file:
                    file.write(graph)
                keep_newest(self._file, _CONVERSIONS_KEPT)
        return self._choice.graph(graph, name) if self._choice.half else runtime

    def _cache_file(self) -> Path:
        package = Path(__file__).parents[2]
        code = [*sorted(package.glob("models/**/*.py")), package / "inference/runtimes/conversion.py"]
        key = [file_digest(self._path), self._choice.runtime, *map(file_digest, code)]
        return cache_file("graphs", " ".join(key), ".onnx")


class _TorchUntilItPays(Runtime):
    """Converts once the work done and announced is enough to repay that."""

    def __init__(self, source: "TorchRuntime", conversion: _Conversion) -> None:
        self.name, self.metadata = source.name, source.metadata
        self._source, self._conversion = source, conversion
        self._final: Runtime | None = None
        self._passes = 0

    def __call__(self, images: np.ndarray) -> Outputs:
        return self.suited_to(len(images))(images)

    def suited_to(self, passes: int, streams: int | None = None) -> Runtime:
        with SETTING_UP:
            self._passes += passes
            if self._final is None and self._passes * self.metadata.pixels >= _PIXELS_TO_REPAY:
                try:
                    self._final = self._conversion.make(self._source)
                except (UserError, RuntimeError) as error:
                    log(f"Staying with torch: {first_line(error)}.")
                    self._final = self._source
                self.name = self._final.name
        return (self._final or self._source).suited_to(passes, streams)


def _uses_gpu(device: str) -> bool:
    if device != "auto":
        return device != "cpu"
    if not may_have_gpus():
        return False
    from roaddet.models.devices import choose_device

    return choose_device(device).type != "cpu"
