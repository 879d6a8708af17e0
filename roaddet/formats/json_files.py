"""JSON that holds hundreds of thousands of boxes."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from roaddet.core.files import MAX_LABEL_BYTES, read_bytes, read_json

# msgspec takes strict JSON only. The json module also takes NaN and byte-order marks, and words our errors.
_REFUSALS = ValueError, msgspec.DecodeError, RecursionError


def read_large_json(path: Path) -> Any:
    with suppress(*_REFUSALS):
        return msgspec.json.decode(read_bytes(path, MAX_LABEL_BYTES))
    return read_json(path)


def parse_json(text: str) -> Any:
    with suppress(*_REFUSALS):
        return msgspec.json.decode(text)
    return json.loads(text)


@contextmanager
def paused_gc() -> Iterator[None]:
    """Keep the garbage collector from searching a growing document for cycles, which JSON cannot have."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
