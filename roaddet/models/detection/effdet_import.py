"""effdet, imported so that it works on every supported torch. Take it from here."""

import warnings
from unittest import mock

import timm  # noqa: F401  Before the patch, which is meant for effdet alone.
import torch

__all__ = ["effdet"]

# effdet compiles some helpers with torch.jit.script, which torch deprecated and 2.16 lacks.
_script = getattr(torch.jit, "script", lambda helper: helper)
with warnings.catch_warnings(), mock.patch.object(torch.jit, "script", _script, create=True):
    warnings.filterwarnings("ignore", message=".*torch.jit.script.*")
    import effdet
