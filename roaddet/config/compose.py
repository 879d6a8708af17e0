"""Composing a command's settings from the keys' defaults, conf/ and the user's overrides."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import ValidationError

from roaddet.config import overrides as grammar
from roaddet.config.commands import SCHEMAS
from roaddet.config.fine_tuning import inherited_values
from roaddet.config.keys import Is, defaults_of, has_trait, keys_of
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import why_unused
from roaddet.core.errors import UserError, did_you_mean, first_line
from roaddet.core.schema import Schema, explain

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

_ASKS_FOR_NOTHING = (None, 0, (), "auto", "none")  # 0 stands for false too


def to_overrides(arguments: Sequence[str], keywords: Mapping[str, Any], sweeping: bool = False) -> list[str]:
    from_arguments = [grammar.from_argument(argument, sweeping) for argument in arguments]
    return grammar.with_renamings_joined([*from_arguments, *grammar.from_keywords(keywords, sweeping)])


def is_sweep(overrides: Sequence[str]) -> bool:
    """Return whether the overrides name an experiment that is a sweep by itself."""
    pairs = (override.partition("=") for override in overrides)
    names = [value for key, _, value in pairs if key.lstrip("+") == "experiment"]
    files = [file for file in (CONF / "experiment").glob("*.yaml") if file.stem in names]
    return any(OmegaConf.select(OmegaConf.load(file), "hydra.mode") == "MULTIRUN" for file in files)


def load_settings[Settings: Schema](
    command: str, schema: type[Settings], overrides: Sequence[str]
) -> Settings:
    check_keys(command, schema, overrides)
    settings = settings_from(_composed(command, overrides), command, schema)
    if command != "train":  # whose keys also depend on its folder: see `resolve_settings`
        refuse_unused_keys(command, settings, overrides)
    return settings


def refuse_unused_keys(
    command: str, settings: Schema, overrides: Sequence[str], swept: frozenset[str] = frozenset()
) -> list[str]:
    """Refuse a key that asks for something and has no effect. Returns the reasons that a sweep excuses."""
    excused, keys = [], keys_of(type(settings))
    for given in dict.fromkeys(map(grammar.key_of, overrides)):
        key = given if given in keys else f"{given}.name"
        if key not in keys or attrgetter(key)(settings) in _ASKS_FOR_NOTHING:
            continue
        if (reason := why_unused(command, settings, key)) and not _is_default(command, overrides, given, key):
            if refusal := why_unused(command, settings, key, swept) if swept else reason:
                raise UserError(refusal)
            excused.append(reason)
    return excused


def _is_default(command: str, overrides: Sequence[str], given: str, key: str) -> bool:
    """Return whether a default or a recipe gives `key` the same value as the override `given`."""
    others = [override for override in overrides if grammar.key_of(override) != given]
    value, default = (OmegaConf.select(_composed(command, each), key) for each in (overrides, others))
    return bool(value == default)


def composed_yaml(command: str, arguments: Sequence[str]) -> str:
    """Return what `--cfg job` shows: the composed settings, with each key's help as a comment."""
    overrides = to_overrides(arguments, {})
    config = _composed(command, overrides)
    if command == "train" and Path(str(config.model.pretrained)).is_file():
        model = settings_from(config, command, TrainSettings).model
        for key, value in inherited_values(model, set(map(grammar.key_of, overrides))).items():
            OmegaConf.update(config, key, value, merge=False)
    return "".join(_commented(OmegaConf.to_container(config), SCHEMAS[command]))


def _commented(values: Any, schema: type[Schema], section: str = "") -> Iterator[str]:
    indent = "  " * section.count(".")
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:\n"
            yield from _commented(value, schema, f"{section}{name}.")
        else:
            pair = yaml.safe_dump({name: value}, default_flow_style=True, allow_unicode=True, width=math.inf)
            field = keys_of(schema).get(f"{section}{name}")
            comment = f"  # {field.description}" if field and name != "name" else ""
            yield f"{indent}{pair.strip()[1:-1]}{comment}\n"


def _composed(command: str, overrides: Sequence[str]) -> DictConfig:
    with own_hydra(command):
        for override in OverridesParser.create().parse_overrides(list(overrides)):
            if override.is_sweep_override():
                raise UserError(
                    f"{override.input_line} has several values. "
                    "To train with each, add -m; for a list, use brackets."
                )
        has_groups = (CONF / f"{command}.yaml").exists()
        return compose(command if has_groups else f"{command}_keys", list(overrides))


def settings_from[Settings: Schema](config: DictConfig, command: str, schema: type[Settings]) -> Settings:
    try:
        return validated(OmegaConf.to_container(config, resolve=True, throw_on_missing=True), schema)
    except MissingMandatoryValue as error:
        field = keys_of(schema)[str(error.full_key)]
        example = "PATH" if has_trait(field, Is.PATH, Is.PATHS) else str(field.description).partition(";")[0]
        raise UserError(
            f"{command} needs {error.full_key}={example}. See `roaddet {command} --help`."
        ) from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {first_line(error)}.") from None


def validated[Settings: Schema](values: Any, schema: type[Settings]) -> Settings:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{explain(error, values)}.") from None


def with_values[Settings: Schema](settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return a validated copy of `settings` with other values for these dotted keys."""
    values = settings.model_dump()
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(getitem, sections, values)[name] = value
    return validated(values, type(settings))


def check_keys(command: str, schema: type[Schema], overrides: Sequence[str], sweeping: bool = False) -> None:
    """Refuse unknown keys and choices. Hydra would too, but without saying what was probably meant."""
    keys = list(keys_of(schema))
    groups = [key.removesuffix(".name") for key in keys if key.endswith(".name")]
    groups += ["experiment"] if command == "train" else []
    for override in overrides:
        key, value = grammar.key_of(override), override.partition("=")[2]
        if key.startswith(("hydra.", "hydra/")):
            if key.endswith((".dir", ".subdir")):
                raise UserError(f"{key} has no effect here. Set the folder with out=.")
            if not sweeping:
                raise UserError(f"{key} applies only to a sweep. Add -m.")
        elif key in groups:
            if "(" not in value:  # glob(*) and choice(...) are Hydra's to expand
                _check_options(key, value.split(","))
        elif key not in keys:
            same_ending = [known for known in keys if known.endswith(f".{key.rpartition('.')[2]}")]
            hint = did_you_mean(key, keys + groups)
            hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else hint
            raise UserError(f"{command} has no key {key}.{hint or f' See `roaddet {command} --help`.'}")


def options_of(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))


def _check_options(group: str, chosen: Sequence[str]) -> None:
    options = options_of(group)
    for value in chosen:
        if value not in options and (group, value) != ("experiment", "null"):
            is_path = group == "data" and Path(value).exists()
            hint = f" Did you mean data.train={value}?" if is_path else did_you_mean(value, options)
            if group == "model":
                hint += " For a network of timm's: model=timm model.network=NAME."
            raise UserError(f"There is no {group}={value}.{hint}\nThe choices are {', '.join(options)}.")


@contextmanager
def own_hydra(command: str = "train") -> Iterator[Any]:
    """Set Hydra up for a command. It is a singleton, and the program that calls us may be using it too."""
    ConfigStore.instance().store(f"{command}_keys", defaults_of(SCHEMAS[command]))
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), job_name="roaddet", version_base="1.3"):
            yield GlobalHydra.instance().hydra
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read {error.override}. A list is written without spaces: [384,640]."
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        lacks_plugin = isinstance(error, MissingConfigException) and "hydra/" in str(error.missing_cfg_file)
        hint = ' For Slurm or Optuna, run in roaddet\'s folder: pip install ".[cluster]"'
        raise UserError(f"{first_line(error)}.{hint if lacks_plugin else ''}") from None
    finally:
        GlobalHydra.instance().hydra = callers_hydra
