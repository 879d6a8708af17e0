"""Composing a command's settings from conf/ and the user's overrides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import ValidationError

from roaddet.core.errors import UserError, did_you_mean, first_line
from roaddet.core.schema import Schema, explain
from roaddet.workflows import overrides as grammar

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

Settings = TypeVar("Settings", bound=Schema)


def to_overrides(arguments: Sequence[str], keywords: Mapping[str, Any]) -> list[str]:
    return [*map(grammar.from_argument, arguments), *grammar.from_keywords(keywords)]


def load_settings(command: str, schema: type[Settings], overrides: Sequence[str]) -> Settings:
    check_keys(command, schema, overrides)
    try:
        with _own_hydra():
            config = compose(command, list(overrides))
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read {error.override}. A list is written without spaces: [384,640]."
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"{first_line(error)}.") from None
    return settings_from(config, command, schema)


def settings_from(config: DictConfig, command: str, schema: type[Settings]) -> Settings:
    try:
        return validated(OmegaConf.to_container(config, resolve=True, throw_on_missing=True), schema)
    except MissingMandatoryValue as error:
        raise UserError(f"{command} needs {error.full_key}=PATH. See `roaddet {command} --help`.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {first_line(error)}.") from None


def validated(values: Any, schema: type[Settings]) -> Settings:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{explain(error, values)}.") from None


def check_keys(command: str, schema: type[Schema], overrides: Sequence[str]) -> None:
    """Hydra would refuse these too, but without saying what was probably meant."""
    keys = list(_keys_of(schema))
    groups = [folder.name for folder in CONF.iterdir() if folder.is_dir()] if command == "train" else []
    for override in overrides:
        key, value = grammar.key_of(override), override.partition("=")[2]
        if key in groups:
            options = sorted(path.stem for path in (CONF / key).glob("[!_]*.yaml"))
            if value not in options and (key, value) != ("experiment", "null"):
                hint = did_you_mean(value, options)
                if key == "data" and Path(value).exists():
                    hint = f" Did you mean data.train={value}?"
                raise UserError(f"There is no {key}={value}.{hint}\nThe choices are {', '.join(options)}.")
        elif key not in keys:
            same_ending = [known for known in keys if known.endswith(f".{key.rpartition('.')[2]}")]
            hint = did_you_mean(key, keys + groups)
            hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else hint
            raise UserError(f"{command} has no key {key}.{hint or f' See `roaddet {command} --help`.'}")


def _keys_of(schema: type[Schema], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Schema):
            yield from _keys_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the program that calls us may be using it too."""
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers_hydra
