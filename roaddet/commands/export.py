"""The `export` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import ExportSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core import extras
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, write_json
from roaddet.data.images.media import find_media
from roaddet.tasks.contract import parity_of
from roaddet.tasks.loading import is_torch_file, require_weights

# The file that `weights=` names comes first.
_FILES = {"onnx": ("model.onnx", "phones.txt"), "openvino": ("model.xml", "model.bin")}
_LIBRARIES = {"onnx": ("onnx", "onnxruntime"), "openvino": ("onnx", "onnxruntime", "openvino")}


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
    if not is_torch_file(require_weights(settings.weights)):
        raise UserError(f"weights={settings.weights}: export takes one run's best.pt.")
    written = model_file, _, check_file = *_FILES[settings.format], f"export-{settings.format}.json"
    out = output_folder(f"export-{settings.format}", settings, written)
    extras.require("export", "export", *_LIBRARIES[settings.format])
    media = find_media(as_tuple(settings.source)) if settings.source else None

    # Only now, so that mistakes do not wait for torch to load.
    from roaddet.exporting.writing import write_checked
    from roaddet.inference.runtimes.torch_runtime import TorchRuntime

    keep_freed_memory()
    source = TorchRuntime.load(settings.weights, "cpu")
    parity = parity_of(source.metadata.task)
    with out.writing() as staging:
        check = write_checked(staging / model_file, source, media, settings.int8, parity)
        write_json(staging / check_file, check)
    print_next_step(out.path, written, "evaluate", weights=out.path / model_file, truth="LABELS")
    return ExportResult(out.path, out.path / model_file, check)
