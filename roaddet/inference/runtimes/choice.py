"""Which library runs a weights file, and the conversions that are kept for the next time."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from roaddet.core import extras
from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import atomic_write, file_digest, read_bytes
from roaddet.core.gpus import may_have_gpus
from roaddet.core.metadata import MAX_GRAPH_BYTES
from roaddet.inference.parity import Parity
from roaddet.inference.runtimes.base import SETTING_UP, Runtime
from roaddet.inference.runtimes.onnx_runtime import OnnxRuntime
from roaddet.inference.runtimes.openvino_runtime import OpenVinoRuntime
from roaddet.models.families import family_of

if TYPE_CHECKING:
    from roaddet.inference.runtimes.torch_runtime import TorchRuntime

_OWN_RUNTIMES = {".onnx": "onnx", ".xml": "openvino"}
_MODULES = {"openvino": "openvino", "onnx": "onnxruntime"}  # the fastest first
# About where the time saved equals that of converting, for small and large models alike.
_PIXELS_TO_REPAY = 200 * 384**2
_CONVERSIONS_KEPT = 8


class ModelFile:
    """A weights file or an export. Its metadata is known before its runtime is chosen."""

    def __init__(
        self, path: Path, parity_of: Callable[[str], Parity], runtime: str, device: str, half: bool
    ) -> None:
        """Open the file. A conversion must pass the check that `parity_of` gives for its task."""
        self._path, self._parity_of, self._device, self._half = path, parity_of, device, half
        self._library = _choose_library(path, runtime, device)
        is_export = path.suffix.lower() in _OWN_RUNTIMES
        self._may_stay_in_torch = runtime == "auto" and not is_export
        self._graph: Runtime | None = None
        if is_export:
            self._graph = self._open_graph(read_bytes(path, MAX_GRAPH_BYTES), path, half)
        elif self._library != "torch":
            self._cache_file = cached = _cache_file(path, self._library)
            with suppress(UserError):  # with a cached conversion, nothing waits for torch to load
                self._graph = self._open_graph(read_bytes(cached, MAX_GRAPH_BYTES), cached, half)
        self.metadata = (self._graph or self._torch).metadata

    def runtime(self, passes: int | None) -> Runtime:
        """Return the runtime for a job of so many inputs. None stands for a long one.

        Libraries round differently, so the choice never depends on what is in the cache.
        """
        if self._library == "torch":
            return self._torch
        if not self._may_stay_in_torch:
            return self._graph or self._convert()
        is_short = passes is not None and passes * self.metadata.pixels < _PIXELS_TO_REPAY
        if family_of(self.metadata).is_fitted or (is_short and not self._half):
            return self._torch
        try:
            return self._graph or self._convert()
        except (UserError, RuntimeError) as error:
            log(f"Staying with torch: {first_line(error)}.")
            return self._torch

    @cached_property
    def _torch(self) -> "TorchRuntime":
        from roaddet.inference.runtimes.torch_runtime import TorchRuntime

        device = self._device if self._library == "torch" else "cpu"
        return TorchRuntime.load(self._path, device, self._half)

    def _open_graph(self, content: bytes, path: Path, half: bool) -> Runtime:
        if self._library == "openvino":
            return OpenVinoRuntime(content, path, half)
        return OnnxRuntime(content, path, "cpu" if self._may_stay_in_torch else self._device)

    def _convert(self) -> Runtime:
        """Convert the torch model, check the graph against it, and keep the graph in the cache."""
        from roaddet.inference.runtimes.conversion import to_onnx

        with SETTING_UP:  # torch's exporter has global state
            graph = to_onnx(self._torch.model).SerializeToString()
        name = self._path.with_suffix(".onnx")
        runtime, parity = self._open_graph(graph, name, half=False), self._parity_of(self.metadata.task)
        parity.check_float(self._torch, runtime.suited_to(sys.maxsize), synthetic_count=1)
        with suppress(OSError, UserError):
            if _cache_file(self._path, self._library) == self._cache_file:  # training replaces its weights
                with atomic_write(self._cache_file, binary=True) as file:
                    file.write(graph)
                keep_newest(self._cache_file, _CONVERSIONS_KEPT)
        return self._open_graph(graph, name, half=True) if self._half else runtime


def _choose_library(path: Path, runtime: str, device: str) -> str:
    """Return the library for a long job, and refuse one that does not suit the file or the device."""
    own = _OWN_RUNTIMES.get(path.suffix.lower())
    name = own if own and runtime == "auto" else runtime
    if name == "auto":
        installed = [each for each, module in _MODULES.items() if extras.is_installed("onnx", module)]
        return installed[0] if installed and not _uses_gpu(device) else "torch"
    if name == "openvino" and device.startswith("cuda"):
        raise UserError(f"OpenVINO does not run on device={device}. Use auto or cpu.")
    if name != "torch" and device == "mps":
        raise UserError(f"runtime={name} does not run on device=mps. Use auto or cpu.")
    if own and name not in (own, "openvino"):
        raise UserError(f"runtime={name} cannot run {path}. Leave the key out, or give a best.pt.")
    if not own and name != "torch":
        extras.require("export", f"runtime={name}", "onnx", _MODULES[name])
    return name


def _cache_file(weights: Path, library: str) -> Path:
    """Name a conversion after the weights, the library that checked it, and the code that traced it."""
    package = Path(__file__).parents[2]
    code = [*sorted(package.glob("models/**/*.py")), package / "inference/runtimes/conversion.py"]
    return cache_file("graphs", " ".join([file_digest(weights), library, *map(file_digest, code)]), ".onnx")


def _uses_gpu(device: str) -> bool:
    if device != "auto":
        return device != "cpu"
    if not may_have_gpus():
        return False
    from roaddet.models.devices import choose_device

    return choose_device(device).type != "cpu"
