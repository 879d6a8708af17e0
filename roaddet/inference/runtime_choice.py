"""Which library runs a weights file, and the conversions that are kept for the next time."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from roaddet.core import extras
from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.console import say
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write, file_digest, read_bytes
from roaddet.core.metadata import MAX_GRAPH_BYTES
from roaddet.inference.onnx_runtime import OnnxRuntime
from roaddet.inference.openvino_runtime import OpenVinoRuntime
from roaddet.inference.runtime import GraphRuntime, Outputs, Runtime

if TYPE_CHECKING:
    from roaddet.inference.torch_runtime import TorchRuntime

_OWN_RUNTIMES = {".onnx": "onnx", ".xml": "openvino"}
_LIBRARIES = {"openvino": "openvino", "onnx": "onnxruntime"}  # the fastest first
# About where the time saved equals that of converting, for small and large models alike.
_PIXELS_TO_REPAY = 200 * 384**2
_CONVERSIONS_KEPT = 8
_GPU_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def open_runtime(path: Path, name: str, device: str) -> Runtime:
    """`name` is auto, torch, onnx or openvino."""
    own = _OWN_RUNTIMES.get(path.suffix.lower())
    if name == "auto" and own:
        name = own
    if name == "openvino" and device.startswith("cuda"):
        raise UserError(f"OpenVINO does not run on device={device}. Use auto or cpu.")
    if own:
        if name not in (own, "openvino"):
            raise UserError(
                f"runtime={name} cannot run {path}. Leave the key out, or give the run's best.pt."
            )
        return _run_graph(read_bytes(path, MAX_GRAPH_BYTES), path, name, device)
    if name in _LIBRARIES:
        extras.require("export", f"runtime={name}", "onnx", _LIBRARIES[name])
        conversion = _Conversion(path, name, device)
        return conversion.cached() or conversion.make(_torch_runtime(path, "cpu"))

    installed = [each for each, library in _LIBRARIES.items() if extras.is_installed("onnx", library)]
    if name == "torch" or not installed or _uses_gpu(device):
        return _torch_runtime(path, device)
    conversion = _Conversion(path, installed[0], "cpu")
    return conversion.cached() or _TorchUntilItPays(_torch_runtime(path, "cpu"), conversion)


class _Conversion:
    """The ONNX graph of a torch file. With a cached one, nothing waits for torch to load."""

    def __init__(self, path: Path, runtime_name: str, device: str) -> None:
        self._path, self._runtime_name, self._device = path, runtime_name, device
        self._file = self._cache_file()

    def cached(self) -> Runtime | None:
        with suppress(UserError):
            graph = read_bytes(self._file, MAX_GRAPH_BYTES)
            return _run_graph(graph, self._file, self._runtime_name, self._device)
        return None

    def make(self, source: "TorchRuntime") -> Runtime:
        from roaddet.inference.agreement import check_float
        from roaddet.inference.conversion import to_onnx

        graph = to_onnx(source.model).SerializeToString()
        runtime = _run_graph(graph, self._path.with_suffix(".onnx"), self._runtime_name, self._device)
        check_float(source, runtime.suited_to(sys.maxsize))
        with suppress(OSError, UserError):
            if self._cache_file() == self._file:  # a run in training replaces its weights
                with atomic_write(self._file, binary=True) as file:
                    file.write(graph)
                keep_newest(self._file, _CONVERSIONS_KEPT)
        return runtime

    def _cache_file(self) -> Path:
        package = Path(__file__).parents[1]
        code = [*sorted(package.glob("models/*.py")), package / "inference/conversion.py"]
        key = [file_digest(self._path), self._runtime_name, *map(file_digest, code)]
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

    def suited_to(self, passes: int, lanes: int | None = None) -> Runtime:
        self._passes += passes
        if self._final is None and self._passes * self.metadata.pixels >= _PIXELS_TO_REPAY:
            try:
                self._final = self._conversion.make(self._source)
            except (UserError, RuntimeError) as error:
                say(f"Staying with torch: {first_line(error)}.")
                self._final = self._source
            self.name = self._final.name
        return (self._final or self._source).suited_to(passes, lanes)


def _run_graph(graph: bytes, path: Path, name: str, device: str) -> GraphRuntime:
    return OpenVinoRuntime(graph, path) if name == "openvino" else OnnxRuntime(graph, path, device)


def _torch_runtime(path: Path, device: str) -> "TorchRuntime":
    from roaddet.inference.torch_runtime import TorchRuntime

    return TorchRuntime.load(path, device)


def _uses_gpu(device: str) -> bool:
    if device != "auto":
        return device != "cpu"
    if sys.platform != "win32" and not any(Path(file).exists() for file in _GPU_DRIVER_FILES):
        return False  # asking torch takes seconds
    from roaddet.models.devices import choose_device

    return choose_device(device).type != "cpu"
