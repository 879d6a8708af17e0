"""Writing a model as ONNX or OpenVINO, checked against its source."""

from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.data.images.media import Media
from roaddet.exporting.int8_search import INT8_IMAGES, write_int8
from roaddet.exporting.phones import phone_usability
from roaddet.formats.video import Video, at_rate
from roaddet.inference.parity import Parity
from roaddet.inference.runtimes.base import Runtime
from roaddet.inference.runtimes.conversion import to_onnx
from roaddet.inference.runtimes.onnx_runtime import OnnxRuntime
from roaddet.inference.runtimes.openvino_runtime import OpenVinoRuntime, save_as_openvino
from roaddet.inference.runtimes.torch_runtime import TorchRuntime

_FLOAT_IMAGES = 6


def write_checked(
    path: Path, source: TorchRuntime, media: Media | None, int8: bool, parity: Parity
) -> dict[str, Any]:
    """Write `path`, an .onnx or .xml file in an empty folder. Returns what the checks measured."""
    inputs = _sample(media, parity, source.metadata, INT8_IMAGES if int8 else _FLOAT_IMAGES) if media else []
    graph = to_onnx(source.model)
    gaps = parity.check_float(source, _save_and_open(path, graph), inputs[:_FLOAT_IMAGES])
    log(f"In float, {parity.describe(gaps)}.")
    check: dict[str, Any] = {"float_gaps": asdict(gaps)}
    if int8:
        check["int8"] = write_int8(graph, partial(_save_and_open, path), source, inputs, parity)
    check["megabytes"] = round(sum(file.stat().st_size for file in path.parent.iterdir()) / 1e6, 2)
    log(f"The model takes {check['megabytes']:.1f} MB.")
    if path.suffix == ".onnx":
        check["phones"], details = phone_usability(path)
        path.with_name("phones.txt").write_text(details, encoding="utf-8")
        verdicts = ", ".join(f"{name} {verdict.lower()}" for name, verdict in check["phones"].items())
        log(f"Should a phone's accelerator help, by ONNX Runtime's usability check? {verdicts}.")
    return check


def _save_and_open(path: Path, graph: onnx.ModelProto) -> Runtime:
    """Write the graph in the format that the suffix names, and open that file as a user would."""
    if path.suffix == ".onnx":
        path.write_bytes(graph.SerializeToString())
        return OnnxRuntime(path.read_bytes(), path)
    save_as_openvino(graph.SerializeToString(), path)
    return OpenVinoRuntime(path.read_bytes(), path)


def _sample(media: Media, parity: Parity, metadata: ModelMetadata, count: int) -> list[np.ndarray]:
    """Read up to `count` of the images and frames, spread over all of them, as the model's inputs."""
    inputs, videos = [], _spread(media.videos, count)
    for name in _spread(media.images, count):
        try:
            inputs.append(parity.model_input(media.root / name, metadata))
        except UserError as error:
            log(f"Left out. {error}")
    for name in videos:
        with Video(media.root / name) as video:
            rate = count / len(videos) / video.seconds if video.seconds else 1
            frames = islice(at_rate(video.frames(), rate), count)
            inputs += [parity.model_input(frame, metadata) for frame in frames]
    return _spread(inputs, count)


def _spread[Item](items: list[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
