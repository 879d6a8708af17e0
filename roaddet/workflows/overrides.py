"""From what a user types, or passes in Python, to Hydra's override grammar."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from roaddet.core.errors import UserError

# Hydra reads spaces, commas, brackets and `${` as syntax. In the values of these keys they are text.
_PATH_KEYS = frozenset(
    {"out", "resume", "source", "weights", "truth", "predictions"}
    | {"data.root", "data.train", "data.val", "model.pretrained"}
)
_NAME_LIST_KEYS = frozenset({"classes", "data.classes"})


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def from_argument(argument: str) -> str:
    """A command line's `key=value`."""
    target, equals, value = argument.partition("=")
    key = key_of(argument)
    if not equals or not key:
        raise UserError(
            f"Expected key=value, found {argument!r}. A value with spaces needs quotes around it."
        )
    if not value:
        raise UserError(f"{key}= has no value.")
    if key.endswith(".name"):  # as config.yaml spells the choice of a group
        return f"{key.removesuffix('.name')}={value}"
    if value == "null":
        return argument
    if key in _PATH_KEYS:
        return f"{target}={_quoted(value if os.path.lexists(value) else _unquoted(value))}"
    if key in _NAME_LIST_KEYS:
        if value.startswith("[") != value.endswith("]"):
            raise UserError(f"{argument} has an unmatched bracket. Write the list without spaces: [D00,D10].")
        names = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", value.removeprefix("[").removesuffix("]"))
        return f"{target}={_literal([_unquoted(name.strip()) for name in names])}"
    return argument


def from_keywords(keywords: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Python values, in which `trainer={"epochs": 3}` means `trainer.epochs=3`."""
    for name, value in keywords.items():
        key = prefix + name
        if isinstance(value, Mapping):
            yield from from_keywords(value, f"{key}.")
        elif key in _PATH_KEYS and value is not None:
            if not isinstance(value, str | os.PathLike):
                raise UserError(f"{key} should be a path, not a {type(value).__name__}.")
            yield f"{key}={_quoted(str(Path(value)))}"
        elif isinstance(value, str):
            yield from_argument(f"{key}={value}")
        else:
            yield f"{key}={_literal(value)}"


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, str):
        return _quoted(value)
    return "null" if value is None else str(value)


def _quoted(text: str) -> str:
    without_interpolation = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(without_interpolation, Quote.single).with_quotes()


def _unquoted(text: str) -> str:
    """Hydra's users are in the habit of quoting twice."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
