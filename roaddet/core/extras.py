"""Libraries that come with an optional extra."""

import os
from importlib.util import find_spec

from roaddet.core.errors import UserError

# Both would report to their makers by default, and read these when they are imported.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def is_installed(*modules: str) -> bool:
    return all(map(find_spec, modules))


def require(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if not is_installed(module)]:
        raise UserError(
            f'{purpose} needs {" and ".join(missing)}. In roaddet\'s folder, run: pip install ".[{extra}]"'
        )
