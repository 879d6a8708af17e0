"""A torch model as an ONNX graph, from uint8 pixels to candidates or probabilities."""

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from roaddet.core.errors import UserError, first_line
from roaddet.formats import graph_description
from roaddet.models.contract import Model
from roaddet.models.families import family_of

OPSET = 17  # the newest that TensorRT 8.6 reads


class _WithDecoding(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        with _UnevenPooling():
            return tuple(self.model.decode(self.model(images)))


class _UnevenPooling(TorchFunctionMode):
    """Pools by matrix products where ONNX cannot: to a size that does not divide the input's, as in VGG."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.adaptive_avg_pool2d:
            features, wanted = args
            sides = list(zip(map(int, features.shape[2:]), np.broadcast_to(wanted, 2).tolist(), strict=True))
            if any(before % after for before, after in sides):
                rows, columns = (_averaging_matrix(*each) for each in sides)
                return rows @ features @ columns.T
        return function(*args, **kwargs or {})


def _averaging_matrix(before: int, after: int) -> Tensor:
    """Return (after, before) weights that make each output the mean of the inputs that it overlaps."""
    outputs, inputs = np.ogrid[:after, :before]
    overlaps = (inputs * after < (outputs + 1) * before) & ((inputs + 1) * after > outputs * before)
    return torch.from_numpy(overlaps / overlaps.sum(axis=1, keepdims=True)).float()


def to_onnx(model: Model) -> onnx.ModelProto:
    """Trace a model on the CPU into a graph that takes any batch size and holds its metadata."""
    name = model.metadata.architecture
    if family_of(model.metadata).is_fitted:
        raise UserError(
            f"A {name} is not one network, so it has no ONNX graph. It runs with runtime=torch alone."
        )
    images = torch.zeros(1, *model.metadata.image_size, 3, dtype=torch.uint8)
    outputs, file = list(model.output_names), io.BytesIO()
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            # Tracing takes a seventh of the time of torch.export, which `runtime=auto` would have to repay.
            torch.onnx.export(
                _WithDecoding(model).eval(),
                (images,),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=["images"],
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in ("images", *outputs)},
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"{name} cannot be converted to ONNX: {first_line(error):.150}.") from None
    graph = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(graph, {graph_description.KEY: graph_description.to_text(model.metadata)})
    return graph
