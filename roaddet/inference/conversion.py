"""A torch model as an ONNX graph, from uint8 pixels to candidates or probabilities."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from roaddet.core.errors import UserError
from roaddet.core.metadata import FITTED_MODELS
from roaddet.formats import graph_description
from roaddet.models.contract import Model

OPSET = 17  # the newest that TensorRT 8.6 reads


class _Whole(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.decode(self.model(images)))


def to_onnx(model: Model) -> onnx.ModelProto:
    """The graph takes any batch size, and describes itself. `model` is on the CPU."""
    if (name := model.metadata.architecture) in FITTED_MODELS:
        raise UserError(
            f"A {name} is not one network, so it has no ONNX graph. It runs with runtime=torch alone."
        )
    images = torch.zeros(1, *model.metadata.image_size, 3, dtype=torch.uint8)
    outputs, file = list(model.output_names), io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # Tracing takes a seventh of the time of torch.export, which `runtime=auto` would have to repay.
        torch.onnx.export(
            _Whole(model).eval(),
            (images,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["images"],
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in ("images", *outputs)},
        )
    graph = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(graph, {graph_description.KEY: graph_description.to_text(model.metadata)})
    return graph
