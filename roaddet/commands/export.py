"""The `export` command."""

from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roaddet.commands.load import require_weights
from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import ExportSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core import extras
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, write_json
from roaddet.data.images.media import Media, find_media
from roaddet.tasks.contract import parity_of

if TYPE_CHECKING:
    import numpy as np
    import onnx

    from roaddet.core.metadata import ModelMetadata
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.inference.runtimes.torch_runtime import TorchRuntime

# Modules that need torch are imported late here, so that mistakes do not wait for it.

# The file that `weights=` names comes last.
_FILES = {"onnx": ("phones.txt", "model.onnx"), "openvino": ("model.bin", "model.xml")}
_FLOAT_IMAGES, _INT8_IMAGES = 6, 128
_FEWEST_INT8_IMAGES = _CHECK_EVERY = 4
# The most noise allowed, and how many of the first convolutions stay in float. Those have few weights and
# cause the most drift, since their rounding looks like the grain of the road, but they are also the slowest.
_INT8_ATTEMPTS = (5e-3, 0), (5e-3, 3), (2.5e-3, 3), (1e-3, 3), (2e-4, 3)


@dataclass(frozen=True)
class ExportResult:
    out: Path
    weights: Path  # model.onnx or model.xml
    check: dict[str, Any]  # as in export-FORMAT.json


def export(*arguments: str, **keywords: Any) -> ExportResult:
    """Write a model as ONNX or OpenVINO, checked against its source. Takes the keys of `roaddet export`.

    >>> export(weights="runs/first/best.pt", format="onnx", int8=True, source="roads/train").weights
    """
    settings = load_settings("export", ExportSettings, to_overrides(arguments, keywords))
    if require_weights(settings.weights).suffix.lower() in (".onnx", ".xml", ".json"):
        raise UserError(f"weights={settings.weights}: export takes one run's best.pt.")
    files, account = _FILES[settings.format], f"export-{settings.format}.json"
    out = output_folder(f"export-{settings.format}", settings, [*files[::-1], account])
    extras.require("export", "export", "onnx", "onnxruntime", *["openvino"] * (settings.format == "openvino"))
    media = find_media(as_tuple(settings.source)) if settings.source else None

    from roaddet.inference.runtimes.torch_runtime import TorchRuntime

    keep_freed_memory()
    source = TorchRuntime.load(settings.weights, "cpu")
    inputs = (
        _sample(media, source.metadata, _INT8_IMAGES if settings.int8 else _FLOAT_IMAGES) if media else []
    )
    with out.writing() as staging:
        check = _write_checked(staging / files[-1], source, inputs, settings)
        write_json(staging / account, check)
    print_next_step(
        out.path, [*files[::-1], account], "evaluate", weights=out.path / files[-1], truth="LABELS"
    )
    return ExportResult(out.path, out.path / files[-1], check)


def _write_checked(
    path: Path, source: "TorchRuntime", inputs: "list[np.ndarray]", settings: ExportSettings
) -> dict[str, Any]:
    from roaddet.inference.runtimes.conversion import to_onnx

    graph, parity = to_onnx(source.model), parity_of(source.metadata.task)
    gaps = parity.check_float(source, _saved(graph, path), inputs[:_FLOAT_IMAGES])
    log(f"In float, {parity.describe(gaps)}.")
    check: dict[str, Any] = {"float_gaps": asdict(gaps)}
    if settings.int8:
        check["int8"] = _quantise(graph, path, source, inputs)
    check["megabytes"] = round(sum(file.stat().st_size for file in path.parent.iterdir()) / 1e6, 2)
    log(f"The model takes {check['megabytes']:.1f} MB.")
    if settings.format == "onnx":
        from roaddet.export.phones import phone_usability

        check["phones"], details = phone_usability(path)
        path.with_name("phones.txt").write_text(details, encoding="utf-8")
        verdicts = ", ".join(f"{name} {verdict.lower()}" for name, verdict in check["phones"].items())
        log(f"Should a phone's accelerator help, by ONNX Runtime's usability check? {verdicts}.")
    return check


def _quantise(
    graph: "onnx.ModelProto", path: Path, source: "Runtime", inputs: "list[np.ndarray]"
) -> dict[str, Any]:
    """Leaves more and more layers in float, until the results hold on images that did not calibrate it."""
    from roaddet.export.quantisation import Quantiser

    if len(inputs) < _FEWEST_INT8_IMAGES:
        raise UserError(
            f"int8 needs {_FEWEST_INT8_IMAGES} images or more, and is best with {_INT8_IMAGES}. "
            f"source= gives {len(inputs)}."
        )
    calibration = [image for index, image in enumerate(inputs) if index % _CHECK_EVERY]
    held_out = inputs[::_CHECK_EVERY]
    quantiser, parity = Quantiser(graph, calibration), parity_of(source.metadata.task)
    good, worst = parity.good_drift, parity.worst_drift
    attempts = []
    for most_noise, skip_first in _INT8_ATTEMPTS:
        chosen = quantiser.quiet_convolutions(most_noise, skip_first)
        converted = _saved(quantiser.quantised(chosen), path)
        if (drift := parity.int8_drift(source, converted, held_out)) <= good:
            break
        attempts.append((drift, chosen))
    else:  # fewer layers in int8 do not always drift less
        drift, chosen = min(attempts, key=lambda attempt: attempt[0])
        converted = _saved(quantiser.quantised(chosen), path)
    if not drift <= worst:
        advice = (
            "They hold on the images that calibrated it, so give source= more images like the others."
            if parity.int8_drift(source, converted, calibration[: len(held_out)]) <= worst
            else "They drift even on the images that calibrated it, so more will not help. Use int8=false."
        )
        raise UserError(
            f"In int8, the scores drift by {drift:.1%} from the source's, beyond {worst:.0%}. {advice}"
        )
    layers = len(chosen)
    log(
        f"{layers} of {len(quantiser.noise)} convolutions are in int8, calibrated on "
        f"{counted(len(calibration), 'image')}. On the rest, scores drift by {drift:.1%}."
    )
    if not parity.can_show_drift(source, held_out):
        log(
            "Warning: the model finds no damage in those images, so the drift proves nothing. "
            "Give source= pictures in which it finds some."
        )
    return {"drift": drift, "int8_convolutions": layers, "convolutions": len(quantiser.noise)}


def _saved(graph: "onnx.ModelProto", path: Path) -> "Runtime":
    """Written to `path`, and opened again as a user would."""
    from roaddet.inference.runtimes.choice import Choice, open_runtime
    from roaddet.inference.runtimes.openvino_runtime import save_as_openvino

    if path.suffix == ".onnx":
        path.write_bytes(graph.SerializeToString())
    else:
        save_as_openvino(graph.SerializeToString(), path)
    return open_runtime(path, Choice(device="cpu"), parity_of)


def _sample(media: Media, metadata: "ModelMetadata", count: int) -> "list[np.ndarray]":
    """Up to `count` of the images and frames, spread over all of them, as the model's inputs."""
    from roaddet.formats.video import Video, at_rate

    model_input = parity_of(metadata.task).model_input

    def spread(items: list[Any]) -> list[Any]:
        return [
            items[index * len(items) // min(count, len(items))] for index in range(min(count, len(items)))
        ]

    inputs, videos = [], spread(media.videos)
    for name in spread(media.images):
        try:
            inputs.append(model_input(media.root / name, metadata))
        except UserError as error:
            log(f"Left out. {error}")
    for name in videos:
        with Video(media.root / name) as video:
            rate = count / len(videos) / video.seconds if video.seconds else 1
            inputs += [model_input(frame, metadata) for frame in islice(at_rate(video.frames(), rate), count)]
    return spread(inputs)
