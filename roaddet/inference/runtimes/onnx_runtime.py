"""Running an ONNX graph with ONNX Runtime."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.core import extras
from roaddet.core.errors import UserError, first_line
from roaddet.core.resources import usable_cores
from roaddet.formats import graph_description
from roaddet.inference.runtimes.base import GraphRuntime, Outputs

_GPU = "CUDAExecutionProvider"
_ERRORS_ONLY = 3


class OnnxRuntime(GraphRuntime):
    name = "onnx"

    def __init__(self, graph: bytes, path: Path, device: str = "cpu") -> None:
        """`path` names the graph in messages."""
        extras.require("export", f"Running {path.name} as ONNX", "onnxruntime")
        import onnxruntime

        self._graph, self._path = graph, path
        has_gpu = _GPU in onnxruntime.get_available_providers()
        if device.startswith("cuda") and not has_gpu:
            raise UserError(f"device={device} needs onnxruntime-gpu to run ONNX. Use auto or cpu.")
        self.is_on_gpu = has_gpu and device != "cpu"
        self._providers = [(_GPU, {"device_id": device.partition(":")[2] or 0})] if self.is_on_gpu else []
        self._first_session = self._session(usable_cores())
        description = self._first_session.get_modelmeta().custom_metadata_map.get(graph_description.KEY)
        metadata = graph_description.parse(description, path)
        super().__init__(metadata, max_streams=1 if self.is_on_gpu else None)

    def _compile(self, streams: int) -> Callable[[np.ndarray], Outputs]:
        # A calling thread works too, beside those of the pool.
        session = self._first_session if streams == 1 else self._session(usable_cores() - streams + 1)
        return lambda images: tuple(session.run(None, {"images": images}))

    def _session(self, threads: int) -> Any:
        try:
            return open_session(self._graph, threads, self._providers)
        except Exception as error:  # its exceptions share no base
            raise UserError(f"{self._path} is damaged or not ONNX: {first_line(error):.120}.") from None


def open_session(graph: bytes, threads: int | None = None, providers: Sequence[Any] = ()) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or usable_cores(), _ERRORS_ONLY
    # Spinning between passes takes the cores from the threads that decode images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Makes int8 weights beyond 7 bits unsigned, since x86 without VNNI would saturate on them.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, [*providers, "CPUExecutionProvider"])
