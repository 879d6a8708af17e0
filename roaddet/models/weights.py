"""The weights file: tensors and plain values only, which describe the model in full."""

import io
from pathlib import Path
from typing import Any

import torch

from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write
from roaddet.core.metadata import FORMAT_VERSION, ModelMetadata, stored_metadata
from roaddet.models.contract import Model
from roaddet.models.factory import create_model
from roaddet.models.tensor_files import read_tensor_file

FORMAT = "roaddet"


def save_weights(path: Path, model: Model, training: dict[str, Any] | None = None) -> None:
    """Write a weights file. With `training`, the trainer's state, it is a checkpoint too."""
    contents = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "metadata": model.metadata.model_dump(mode="json"),
        "state_dict": {name: tensor.cpu() for name, tensor in model.state_dict().items()},
    }
    # Through memory: writing to a full disk, torch raises an error that hides the cause.
    buffer = io.BytesIO()
    torch.save(contents if training is None else contents | {"training": training}, buffer)
    with atomic_write(path, binary=True) as file:
        file.write(buffer.getbuffer())


def is_ours(contents: dict[str, Any]) -> bool:
    return contents.get("format") == FORMAT


def metadata_of(contents: dict[str, Any], path: Path) -> ModelMetadata:
    if not is_ours(contents):
        raise UserError(
            f"{path} was not written by roaddet. Use a run's best.pt, or train from it with model.pretrained."
        )
    return stored_metadata(contents.get("metadata"), contents.get("format_version"), path)


def read_metadata(path: Path) -> ModelMetadata | None:
    """Return a file's metadata if roaddet wrote it, without reading its tensors."""
    contents = read_tensor_file(path, "meta")
    return metadata_of(contents, path) if is_ours(contents) else None


def load_model(path: Path) -> Model:
    """Return the model in `path`, on the CPU and in eval mode."""
    contents = read_tensor_file(path)
    model = create_model(metadata_of(contents, path))
    try:
        model.load_state_dict(contents.get("state_dict", {}))
    except RuntimeError:
        raise UserError(f"{path} is damaged: its tensors do not fit the model that it describes.") from None
    return model.eval()
