"""Composing a command's settings from conf/ and the user's overrides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import ValidationError

from roaddet.config import overrides as grammar
from roaddet.config.fine_tuning import inherited_values
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import why_unused
from roaddet.core.errors import UserError, did_you_mean, first_line
from roaddet.core.schema import Schema, explain

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

_ASKS_FOR_NOTHING = (None, 0, (), "auto", "none")  # 0 stands for false too

Settings = TypeVar("Settings", bound=Schema)


def to_overrides(arguments: Sequence[str], keywords: Mapping[str, Any], sweeping: bool = False) -> list[str]:
    from_arguments = [grammar.from_argument(argument, sweeping) for argument in arguments]
    return grammar.with_renamings_joined([*from_arguments, *grammar.from_keywords(keywords, sweeping)])


def is_sweep(overrides: Sequence[str]) -> bool:
    """Whether these name an experiment that is a sweep by itself."""
    names = [
        value for key, _, value in (o.partition("=") for o in overrides) if key.lstrip("+") == "experiment"
    ]
    files = [file for file in (CONF / "experiment").glob("*.yaml") if file.stem in names]
    return any(OmegaConf.select(OmegaConf.load(file), "hydra.mode") == "MULTIRUN" for file in files)


def load_settings(command: str, schema: type[Settings], overrides: Sequence[str]) -> Settings:
    check_keys(command, schema, overrides)
    with own_hydra():
        settings = settings_from(compose(command, list(overrides)), command, schema)
    if command != "train":  # whose keys also depend on its folder: see `resolve_settings`
        refuse_unused_keys(command, settings, overrides)
    return settings


def refuse_unused_keys(
    command: str, settings: Schema, overrides: Sequence[str], swept: frozenset[str] = frozenset()
) -> list[str]:
    """Refuse a key that asks for something and has no effect. Returns the reasons that a sweep excuses."""
    excused, keys = [], set(_keys_of(type(settings)))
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
    """Whether `key` would have the same value, from conf/ or a recipe, without the override `given`."""
    others = [override for override in overrides if grammar.key_of(override) != given]
    with own_hydra():
        value, default = (OmegaConf.select(compose(command, list(each)), key) for each in (overrides, others))
    return bool(value == default)


def composed_yaml(command: str, arguments: Sequence[str]) -> str:
    """What Hydra's `--cfg job` shows."""
    overrides = to_overrides(arguments, {})
    with own_hydra():
        config = compose(command, overrides)
    if command == "train" and Path(str(config.model.pretrained)).is_file():
        model = settings_from(config, command, TrainSettings).model
        for key, value in inherited_values(model, set(map(grammar.key_of, overrides))).items():
            OmegaConf.update(config, key, value, merge=False)
    return OmegaConf.to_yaml(config)


def settings_from(config: DictConfig, command: str, schema: type[Settings]) -> Settings:
    try:
        return validated(OmegaConf.to_container(config, resolve=True, throw_on_missing=True), schema)
    except MissingMandatoryValue as error:
        example = "voc, coco or yolo" if error.full_key == "format" else "PATH"
        raise UserError(
            f"{command} needs {error.full_key}={example}. See `roaddet {command} --help`."
        ) from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {first_line(error)}.") from None


def validated(values: Any, schema: type[Settings]) -> Settings:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{explain(error, values)}.") from None


def check_keys(command: str, schema: type[Schema], overrides: Sequence[str], sweeping: bool = False) -> None:
    """Hydra would refuse these too, but without saying what was probably meant."""
    keys = list(_keys_of(schema))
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
                _check_options(key, value.split(","), sweeping)
        elif key not in keys:
            same_ending = [known for known in keys if known.endswith(f".{key.rpartition('.')[2]}")]
            hint = did_you_mean(key, keys + groups)
            hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else hint
            raise UserError(f"{command} has no key {key}.{hint or f' See `roaddet {command} --help`.'}")


def _check_options(group: str, chosen: Sequence[str], sweeping: bool) -> None:
    options = sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))
    for value in chosen:
        if value not in options and (group, value) != ("experiment", "null"):
            is_path = group == "data" and Path(value).exists()
            hint = f" Did you mean data.train={value}?" if is_path else did_you_mean(value, options)
            hint += " For a network of timm's: model=timm model.network=NAME." * (group == "model")
            raise UserError(f"There is no {group}={value}.{hint}\nThe choices are {', '.join(options)}.")
    if len(chosen) > 1 and not sweeping:
        raise UserError(f"{group}={','.join(chosen)} has several values. To train with each, add -m.")


def _keys_of(schema: type[Schema], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Schema):
            yield from _keys_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


@contextmanager
def own_hydra() -> Iterator[Any]:
    """Hydra on conf/. It is a singleton, and the program that calls us may be using it too."""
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
        problem = first_line(error)
        hint = ""
        if problem.startswith("Ambiguous value"):
            hint = " To train with each value, add -m; for a list, use brackets."
        elif "submitit" in problem or "optuna" in problem:
            hint = ' In roaddet\'s folder, run: pip install ".[cluster]"'
        raise UserError(f"{problem}.{hint}") from None
    finally:
        GlobalHydra.instance().hydra = callers_hydra
