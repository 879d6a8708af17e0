"""Declaring a key once: its type, default, line of help and traits.

Hydra's defaults, `--help`, `--cfg job` and every list of keys follow from these declarations.
"""

from collections.abc import Iterator
from enum import StrEnum, auto
from functools import cache
from typing import Any

from pydantic import Field
from pydantic.fields import FieldInfo

from roaddet.core.schema import Schema

REQUIRED = ...  # in place of a default: the user or a file in conf/ gives the value


class Is(StrEnum):
    """The traits of a key."""

    MAIN = auto()  # in `--help` even where the screen has no room for all keys

    TEXT = auto()  # taken as it is typed, though Hydra reads spaces, commas and brackets as syntax
    PATH = TEXT
    PATHS = auto()  # a path, or several as [A,B]
    NAMES = auto()  # a list of names
    PAIRS = auto()  # {NAME:VALUE,...}

    NOT_STORED = auto()  # left out of a run's config.yaml
    RESOURCE = auto()  # may change when a run is resumed, and leaves its results alone
    HARDWARE = auto()  # may change when a run is resumed, but `compare` tells its values apart
    SPLIT = auto()  # decides which images and classes a run is validated on
    INHERITED = auto()  # unless given, taken from the roaddet file that a run fine-tunes

    SURVEY_IDENTITY = auto()  # the same drive with another value is another survey
    REPEATED = auto()  # carried over into the command that `survey` suggests next


def key(default: Any, help: str, *traits: Is) -> Any:
    """Declare a key. `help` must be a string literal, as `--help` reads it from the source."""
    return Field(default, description=help, json_schema_extra=dict.fromkeys(traits, True))


@cache
def keys_of(schema: type[Schema]) -> dict[str, FieldInfo]:
    """Return the declaration of each key that takes a value, by its dotted name."""
    return {name: field for name, field in _fields(schema) if not _section(field)}


def keys_with(schema: type[Schema], *traits: Is) -> list[str]:
    """Return the dotted names of the keys and sections that have any of `traits`."""
    return [name for name, field in _fields(schema) if has_trait(field, *traits)]


def has_trait(field: FieldInfo, *traits: Is) -> bool:
    declared = field.json_schema_extra
    return isinstance(declared, dict) and any(trait in declared for trait in traits)


def defaults_of(schema: type[Schema]) -> dict[str, Any]:
    """Return the nested defaults, with Hydra's ??? for each required key."""
    defaults: dict[str, Any] = {}
    for name, field in schema.model_fields.items():
        if section := _section(field):
            defaults[name] = defaults_of(section)
        else:
            defaults[name] = "???" if field.is_required() else field.default
    return defaults


def _fields(schema: type[Schema], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in schema.model_fields.items():
        yield prefix + name, field
        if section := _section(field):
            yield from _fields(section, f"{prefix}{name}.")


def _section(field: FieldInfo) -> type[Schema] | None:
    kind = field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, Schema) else None
