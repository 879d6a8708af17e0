"""An ONNX graph in int8, with the standard QuantizeLinear and DequantizeLinear operators.

One scale for a whole tensor drowns its weak channels, which ruins a few layers of every MobileNet and many of
an EfficientNet. So each convolution's rounding noise is estimated, and the noisiest stay in float.

ONNX Runtime's `quantize_static` (QDQ, per channel, `reduce_range`) cannot replace this. On a trained
`roadnet_n` it lost 0.09 of AP50. With the same layers left in float its scores still drifted by 10%, against
2.6% here. Without the bias correction below, ours drift by 4.8%.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from roaddet.inference.runtimes.onnx_runtime import open_session
from roaddet.inference.runtimes.openvino_runtime import MAX_WEIGHT_LEVEL

_SMALLEST_SCALE = 1e-12


@dataclass(frozen=True)
class _Statistics:
    """The range and moments of one tensor over all calibration images."""

    low: float
    high: float
    means: np.ndarray  # by channel
    variances: np.ndarray

    @property
    def scale(self) -> float:
        return max((self.high - self.low) / 255, _SMALLEST_SCALE)


class Quantiser:
    def __init__(self, graph: onnx.ModelProto, inputs: Iterable[np.ndarray]) -> None:
        self._graph = graph
        self._tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}
        for node in graph.graph.node:  # the exporter stores equal tensors once
            if node.op_type == "Identity" and node.input[0] in self._tensors:
                self._tensors[node.output[0]] = self._tensors[node.input[0]]
        convolutions = list(filter(self._is_2d_convolution, graph.graph.node))
        input_names = list(dict.fromkeys(node.input[0] for node in convolutions))
        self._statistics = _measure(graph, input_names, inputs)
        self.noise = {node.name: self._noise_of(node) for node in convolutions}

    def quiet_convolutions(self, max_noise: float, skip_first: int = 0) -> set[str]:
        """Name the convolutions with at most this noise, leaving out the network's first few."""
        return {name for name, noise in list(self.noise.items())[skip_first:] if noise <= max_noise}

    def quantised(self, convolutions: set[str]) -> onnx.ModelProto:
        """Return the graph with these convolutions in int8. The others stay in float, weights too.

        Given int8 weights on a float input, OpenVINO 2026.5 can compute nonsense in several streams.
        """
        builder = _Builder()
        for node in map(deepcopy, self._graph.graph.node):
            if node.name in convolutions:
                self._quantise(node, builder)
            builder.nodes.append(node)
        return builder.in_place_of(self._graph)

    def _is_2d_convolution(self, node: onnx.NodeProto) -> bool:
        return node.op_type == "Conv" and np.ndim(self._tensors.get(node.input[1], 0)) == 4

    def _quantise(self, node: onnx.NodeProto, builder: "_Builder") -> None:
        weight, statistics = self._tensors[node.input[1]], self._statistics[node.input[0]]
        bias = self._tensors[node.input[2]] if len(node.input) > 2 else np.zeros(len(weight), np.float32)
        # The bias must fit 32 bits.
        least_scales = np.maximum(abs(bias) / statistics.scale / 2**30, _SMALLEST_SCALE)
        peaks = abs(weight).max(axis=(1, 2, 3))
        scales = np.maximum(peaks / MAX_WEIGHT_LEVEL, least_scales).astype(np.float32)
        levels = np.round(weight / scales[:, None, None, None])
        # Bias correction: rounding the weights shifts each output's mean, and the bias takes that back.
        bias = bias + _weighted_sum(weight - levels * scales[:, None, None, None], statistics.means)
        bias_scales, name = scales * np.float32(statistics.scale), node.output[0]
        node.input[:] = [
            builder.rounded(node.input[0], statistics),
            builder.dequantised(f"{name}.weight", levels.astype(np.int8), scales),
            builder.dequantised(f"{name}.bias", np.round(bias / bias_scales).astype(np.int32), bias_scales),
        ]

    def _noise_of(self, node: onnx.NodeProto) -> float:
        """Estimate the share of an output's variance that would come from rounding the input."""
        power, statistics = self._tensors[node.input[1]] ** 2, self._statistics[node.input[0]]
        noise = _weighted_sum(power, np.minimum(statistics.variances, statistics.scale**2 / 12))
        return float(np.mean(noise / (_weighted_sum(power, statistics.variances) + _SMALLEST_SCALE**2)))


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}

    def constant(self, name: str, value: np.ndarray) -> str:
        self._constants[name] = numpy_helper.from_array(value, name)
        return name

    def dequantised(self, name: str, levels: np.ndarray, scales: np.ndarray) -> str:
        parts = {"levels": levels, "scale": scales, "zero": np.zeros(len(scales), levels.dtype)}
        inputs = [self.constant(f"{name}.{part}", value) for part, value in parts.items()]
        self.nodes.append(helper.make_node("DequantizeLinear", inputs, [name], name, axis=0))
        return name

    def rounded(self, name: str, statistics: _Statistics) -> str:
        levels, rounded = f"{name}.levels", f"{name}.rounded"
        if f"{name}.scale" not in self._constants:
            scale = self.constant(f"{name}.scale", np.array(statistics.scale, np.float32))
            zero_point = round(-statistics.low / statistics.scale)
            zero = self.constant(f"{name}.zero", np.array(zero_point, np.uint8))
            self.nodes.append(helper.make_node("QuantizeLinear", [name, scale, zero], [levels], levels))
            self.nodes.append(helper.make_node("DequantizeLinear", [levels, scale, zero], [rounded], rounded))
        return rounded

    def in_place_of(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """Return `model` with these nodes, less what its outputs no longer need."""
        needed, nodes = {output.name for output in model.graph.output}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        every_constant = *model.graph.initializer, *self._constants.values()
        constants = [each for each in every_constant if each.name in needed]
        result = deepcopy(model)
        result.graph.CopyFrom(
            helper.make_graph(nodes[::-1], model.graph.name, model.graph.input, model.graph.output, constants)
        )
        return result


def _weighted_sum(weight: np.ndarray, by_channel: np.ndarray) -> np.ndarray:
    """Return each output of a convolution, grouped or not, for an input that is constant in each channel."""
    groups = by_channel.reshape(-1, 1, weight.shape[1])
    return (weight.sum(axis=(2, 3)).reshape(len(groups), -1, weight.shape[1]) * groups).sum(axis=2).ravel()


def _measure(
    model: onnx.ModelProto, names: list[str], inputs: Iterable[np.ndarray]
) -> dict[str, _Statistics]:
    """Calibrate the named tensors. The graph reduces each itself, as they might not all fit in memory."""
    probe, watched = deepcopy(model), []
    for name in names:
        probe.graph.node.append(helper.make_node("Mul", [name, name], [f"{name}.square"]))
        for part, operator, source, axes in (
            ("low", "ReduceMin", name, [0, 1, 2, 3]),
            ("high", "ReduceMax", name, [0, 1, 2, 3]),
            ("mean", "ReduceMean", name, [0, 2, 3]),
            ("power", "ReduceMean", f"{name}.square", [0, 2, 3]),
        ):
            watched.append(f"{name}.{part}")
            probe.graph.node.append(helper.make_node(operator, [source], watched[-1:], axes=axes, keepdims=0))
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in watched)
    session = open_session(probe.SerializeToString())
    columns = zip(*(session.run(watched, {"images": image[None]}) for image in inputs), strict=True)
    statistics = {}
    for name, lows, highs, means, powers in zip(names, *[map(np.array, columns)] * 4, strict=True):
        mean, power = means.mean(axis=0, dtype=np.float64), powers.mean(axis=0, dtype=np.float64)
        # Cutting off the peaks would give finer steps, but rare damage is what causes them.
        low, high = float(lows.min(initial=0)), float(highs.max(initial=0))
        statistics[name] = _Statistics(low, high, mean, (power - mean**2).clip(min=0))
    return statistics
