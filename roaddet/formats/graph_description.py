"""The JSON with which an exported graph describes itself."""

import json
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.metadata import FORMAT_VERSION, ModelMetadata, stored_metadata

KEY = "roaddet"  # in ONNX's metadata, and in OpenVINO's runtime information


def to_text(metadata: ModelMetadata) -> str:
    fields = metadata.model_dump(mode="json", exclude={"members", "rule", "stacker", "stages"})
    return json.dumps({"format_version": FORMAT_VERSION, **fields, "thresholds": metadata.all_thresholds})


def parse(text: str | None, path: Path) -> ModelMetadata:
    if text is None:
        raise UserError(f"{path} does not name its classes, so `roaddet export` did not write it.")
    try:
        fields = json.loads(text)
        version = fields.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is damaged: its description cannot be read.") from None
    return stored_metadata(fields, version, path)
