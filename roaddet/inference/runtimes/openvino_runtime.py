"""Running an OpenVINO or ONNX graph with OpenVINO, on the CPU."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from roaddet.core import extras
from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import read_bytes
from roaddet.core.metadata import MAX_GRAPH_BYTES
from roaddet.formats import graph_description
from roaddet.inference.runtimes.base import GraphRuntime, Outputs

# x86 without VNNI adds two products of a uint8 input and an int8 weight in 16 bits, and clips the sum at
# 32,767. With weights of 7 bits the sum is at most 2 * 255 * 64 = 32,640, whatever the input.
MAX_WEIGHT_LEVEL = 64

# Where OpenVINO puts the metadata of an ONNX file.
_DESCRIPTION = ["framework", graph_description.KEY]


class OpenVinoRuntime(GraphRuntime):
    name = "openvino"

    def __init__(self, graph: bytes, path: Path, half: bool = False) -> None:
        """`graph` is the content of `path`. The tensors of an .xml file lie beside it, in a .bin file."""
        self._model, self._half = _read_model(graph, path), half
        is_described = self._model.has_rt_info(_DESCRIPTION)
        description = self._model.get_rt_info(_DESCRIPTION).astype(str) if is_described else None
        super().__init__(graph_description.parse(description, path))
        self._model.reshape([1, *self.metadata.image_size, 3])  # fixed shapes get faster kernels
        if _move_saturating_weights_to_float(self._model):
            log(
                f"{path} runs in float, because its int8 weights would saturate on x86 CPUs without VNNI. "
                "For the speed of int8, export it again from its best.pt."
            )

    def _compile(self, streams: int) -> Callable[[np.ndarray], Outputs]:
        options: dict[str, Any] = {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        options["PERFORMANCE_HINT"] = "THROUGHPUT" if streams > 1 else "LATENCY"
        if not self._half:  # left to itself, it takes 16 bits where the processor is quicker with them
            options["INFERENCE_PRECISION_HINT"] = "f32"
        compiled = _core().compile_model(self._model, "CPU", options)
        idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            idle.put(compiled.create_infer_request())

        def run(images: np.ndarray) -> Outputs:
            request = idle.get()
            try:
                each = [request.infer(image[None]).to_tuple() for image in images]
            finally:
                idle.put(request)
            return tuple(map(np.concatenate, zip(*each, strict=True)))

        return run


def _move_saturating_weights_to_float(model: Any) -> bool:
    """Store int8 weights beyond 7 bits in float32, so that they get float kernels. Tells if any were."""
    from openvino.op import Constant

    constants = [node for node in model.get_ops() if node.get_type_name() == "Constant"]
    int8 = [node for node in constants if node.data.dtype == np.int8]
    saturating = [node for node in int8 if (abs(node.data.astype(np.int16)) > MAX_WEIGHT_LEVEL).any()]
    for node in saturating:
        node.output(0).replace(Constant(node.data.astype(np.float32)).output(0))
    return bool(saturating)


@cache
def _core() -> Any:
    """Return the one core. Cores that end out of order leave a freed signal stack, and Ctrl-C crashes."""
    import openvino

    return openvino.Core()


def _read_model(graph: bytes, path: Path) -> Any:
    extras.require("export", f"Running {path.name} with OpenVINO", "openvino")
    tensors = read_bytes(path.with_suffix(".bin"), MAX_GRAPH_BYTES) if path.suffix.lower() == ".xml" else b""
    try:
        return _core().read_model(graph, tensors)
    except RuntimeError:
        beside = f", or {path.with_suffix('.bin').name} is not its own" if tensors else ""
        raise UserError(f"{path} is damaged or not a model{beside}.") from None


def save_as_openvino(graph: bytes, path: Path) -> None:
    """Save an ONNX graph as `path`, an .xml file, with a .bin file beside it."""
    model = _read_model(graph, path.with_suffix(".onnx"))
    import openvino

    try:
        openvino.save_model(model, path, compress_to_fp16=False)
    except RuntimeError as error:  # it does not pass on the system's reason
        raise UserError(f"Cannot write {path}: {first_line(error)}. Is the disk full?") from None
