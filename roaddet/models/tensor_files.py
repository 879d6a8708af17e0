"""Opening torch's files of tensors and plain values, without running code from them."""

import io
import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from roaddet.core.errors import UserError, first_line

# The format before torch 1.6, which published weights may have and torch 2.16 refuses with `weights_only`.
_LEGACY_START = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_ZIP_START = b"PK"
_STATE_DICT_GLOBALS = {
    "collections.OrderedDict",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
    "torch.nn.parameter.Parameter",
}


def read_tensor_file(path: Path, device: str = "cpu") -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            start = file.read(len(_LEGACY_START))
        if start == _LEGACY_START:
            contents = _load_legacy(path, device)
        else:
            contents = torch.load(path, map_location=device, weights_only=True)
    except FileNotFoundError:
        raise UserError(f"The weights file {path} does not exist.") from None
    except pickle.UnpicklingError:
        if not start.startswith((_ZIP_START, _LEGACY_START)):
            raise UserError(f"{path} is damaged or not a weights file.") from None
        raise UserError(
            f"{path} is not a file of tensors and plain values, and roaddet runs no code from a file."
        ) from None
    except Exception as error:  # a damaged file can make torch raise nearly anything
        raise UserError(f"{path} is damaged or not a weights file: {first_line(error):.80}.") from None
    if not isinstance(contents, dict):
        raise UserError(f"{path} is not a weights file.")
    return contents


class _StateDictUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STATE_DICT_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a state dict")
        return super().find_class(module, name)


def _load_legacy(path: Path, device: str) -> Any:
    restricted = SimpleNamespace(
        __name__="restricted_pickle",
        Unpickler=_StateDictUnpickler,
        load=lambda file, **options: _StateDictUnpickler(file, **options).load(),
    )
    # From memory, so that torch does not try the file as its still older tar format.
    return torch.load(io.BytesIO(path.read_bytes()), device, pickle_module=restricted, weights_only=False)
