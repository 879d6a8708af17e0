"""Translating what a user types, or passes in Python, into Hydra's override grammar."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from roaddet.config.commands import SCHEMAS
from roaddet.config.keys import Is, keys_with
from roaddet.core.errors import UserError

_TEXT_KEYS, _PATH_LIST_KEYS, _NAME_LIST_KEYS, _PAIR_KEYS = (
    {key for schema in SCHEMAS.values() for key in keys_with(schema, *traits)}
    for traits in ([Is.TEXT, Is.PATHS], [Is.PATHS], [Is.NAMES], [Is.PAIRS])
)
_PAIR_KEY = re.compile(rf"({'|'.join(map(re.escape, _PAIR_KEYS))})(?:\.(.+))?")  # rename, or rename.OLD


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def path_override(key: str, path: str | os.PathLike[str]) -> str:
    return f"{key}={_quoted(os.fspath(path))}"


def from_argument(argument: str, sweeping: bool = False) -> str:
    """Translate a typed `key=value`. In a sweep, commas separate values, except in an existing path."""
    if not isinstance(argument, str):
        raise UserError(f"Expected a key=value string or a keyword, found {argument!r}.")
    target, equals, value = argument.partition("=")
    key = key_of(argument)
    if argument.startswith("~hydra"):
        return argument
    if not equals or not key:
        raise UserError(
            f"Expected key=value, found {argument!r}. A value with spaces needs quotes around it."
        )
    if not value:
        raise UserError(f"{key}= has no value.")
    if key.endswith(".name") and key.count(".") == 1:  # as config.yaml spells the choice of a group
        return f"{key.removesuffix('.name')}={value}"
    if value == "null":
        return argument
    if rename := _PAIR_KEY.fullmatch(key):
        pairs = [[rename[2], _unquoted(value)]] if rename[2] else _pairs(value, key)
        return f"{rename[1]}={_literal(pairs)}"
    if key in _TEXT_KEYS:
        if os.path.lexists(value):
            return path_override(target, value)
        if key in _PATH_LIST_KEYS and value.startswith("[") and value.endswith("]"):
            return f"{target}={_literal(_items(value[1:-1]))}"
        paths = _items(value) if sweeping and key != "out" else [_unquoted(value)]
        return f"{target}={','.join(map(_quoted, paths))}"
    if key in _NAME_LIST_KEYS:
        if value.startswith("[") != value.endswith("]"):
            raise UserError(f"{argument} has an unmatched bracket. Write the list without spaces: [D00,D10].")
        lists = value.removeprefix("[").removesuffix("]").split("],[")
        return f"{target}={','.join(_literal(_items(names)) for names in lists)}"
    return argument


def from_keywords(keywords: Mapping[str, Any], sweeping: bool = False, prefix: str = "") -> Iterator[str]:
    """Translate Python values, in which `trainer={"epochs": 3}` means `trainer.epochs=3`."""
    for name, value in keywords.items():
        key = prefix + name
        if key in _PAIR_KEYS and isinstance(value, Mapping):
            yield f"{key}={_literal([[str(old), str(new)] for old, new in value.items()])}"
        elif key in _PATH_LIST_KEYS and isinstance(value, list | tuple):
            yield f"{key}={_literal([_path_text(key, path) for path in value])}"
        elif isinstance(value, datetime):
            yield path_override(key, value.isoformat())
        elif isinstance(value, Mapping):
            yield from from_keywords(value, sweeping, f"{key}.")
        elif key in _TEXT_KEYS and value is not None:
            yield path_override(key, _path_text(key, value))
        elif isinstance(value, str):
            yield from_argument(f"{key}={value}", sweeping)
        elif key in _NAME_LIST_KEYS and isinstance(value, Iterable):
            yield f"{key}={_literal(list(map(str, sorted(value) if isinstance(value, set) else value)))}"
        else:
            yield f"{key}={_literal(value)}"


def with_renamings_joined(overrides: list[str]) -> list[str]:
    """Join the lists of pairs that `rename.a=b rename.c=d` became, as Hydra would keep only the last."""
    renamings = [o for o in overrides if _PAIR_KEY.fullmatch(key_of(o)) and o.endswith("]]")]
    if len(renamings) < 2:
        return overrides
    pairs = ",".join(renaming.partition("=")[2][1:-1] for renaming in renamings)
    return [*(o for o in overrides if o not in renamings), f"{key_of(renamings[0])}=[{pairs}]"]


def _path_text(key: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        hint = " For images in memory, use roaddet.load(weights).predict(image)." if key == "source" else ""
        raise UserError(f"{key} should be a path, not a {type(value).__name__}.{hint}")
    return os.fspath(value)


def _pairs(text: str, key: str) -> list[list[str]]:
    """Parse `{old:new,"old: too":new}`."""
    name = r"""\s*("[^"]*"|'[^']*'|[^,:{}\s][^,:{}]*?)\s*"""
    pair = f"{name}:{name}(?:,|$)"
    inside = text.removeprefix("{").removesuffix("}")
    if re.sub(pair, "", inside).strip():
        raise UserError(f"Cannot read {key}={text}. Write '{key}={{OLD:NEW,OLD:NEW}}', with the quotes.")
    return [list(map(_unquoted, names)) for names in re.findall(pair, inside)]


def _items(text: str) -> list[str]:
    return [_unquoted(item.strip()) for item in re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text)]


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
    """Strip a pair of quotes, as Hydra's users are in the habit of quoting twice."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
