"""Saving an ONNX graph in either format."""

from pathlib import Path

import onnx

from roaddet.inference.runtimes.base import Runtime
from roaddet.inference.runtimes.onnx_runtime import OnnxRuntime
from roaddet.inference.runtimes.openvino_runtime import OpenVinoRuntime, save_as_openvino


def save_and_open(graph: onnx.ModelProto, path: Path) -> Runtime:
    """Write the graph in the format that the suffix names, and open that file as a user would."""
    if path.suffix == ".onnx":
        path.write_bytes(graph.SerializeToString())
        return OnnxRuntime(path.read_bytes(), path)
    save_as_openvino(graph.SerializeToString(), path)
    return OpenVinoRuntime(path.read_bytes(), path)
