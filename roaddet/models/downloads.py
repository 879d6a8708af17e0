"""Downloading published weights, through torch's download cache (`TORCH_HOME`)."""

import torch
from torch import Tensor


def fetch_state_dict(url: str) -> dict[str, Tensor]:
    return torch.hub.load_state_dict_from_url(url, map_location="cpu", check_hash=True, weights_only=True)
