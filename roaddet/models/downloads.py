"""Downloading published weights, through torch's download cache (`TORCH_HOME`)."""

from pathlib import Path

import torch
from torch import Tensor

from roaddet.models.tensor_files import read_tensor_file


def fetch_state_dict(url: str) -> dict[str, Tensor]:
    """`url` ends in `NAME-HASH.pth`, where HASH begins the file's SHA-256."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
    return read_tensor_file(path)
