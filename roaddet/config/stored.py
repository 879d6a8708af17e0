"""A run's config.yaml: writing it, reading that of any release, and the keys that tell two runs apart."""

from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic_core import to_jsonable_python

from roaddet.config.compose import validated
from roaddet.config.keys import Is, keys_of, keys_with
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import why_unused
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import read_text

MAY_CHANGE_ON_RESUME = Is.RESOURCE, Is.HARDWARE


class StoredConfig(NamedTuple):
    settings: TrainSettings
    former_defaults: list[str]  # the keys whose values an earlier release chose, and today's would not


def read_config(path: Path) -> StoredConfig:
    try:
        values = yaml.safe_load(read_text(path)) or {}
        former_defaults = _migrate(values)
        return StoredConfig(validated(values, TrainSettings), former_defaults)
    except (yaml.YAMLError, TypeError, KeyError, AttributeError, UserError) as error:
        raise UserError(f"{path} does not hold a run's settings: {first_line(error)}.") from None


def _migrate(values: dict[str, Any]) -> list[str]:
    """Bring an earlier release's config.yaml up to date, in place, and return its `former_defaults`.

    A key that did not exist yet takes its default. If old runs behaved otherwise, set it here.
    """
    data, model, trainer = values["data"], values["model"], values["trainer"]
    if "default_minutes" not in data:  # which every release up to 8d61877 wrote
        return []
    # Today's defaults replace those of the time, so that old and new seeds of one setting compare as such.
    if trainer["sync_bn"] and not trainer["recipe_batch_size"]:
        trainer["sync_bn"] = "auto"
    former_defaults = ["model.image_size", "model.square_side"]
    if model.get("task", "detection") == "detection":
        data["undamaged_weight"] = 1.0
        former_defaults.append("data.undamaged_weight")
    minutes = data.pop("default_minutes")
    if minutes and data["name"] == "demo":
        data["default_epochs"] = 8
    if minutes and not (trainer["epochs"] or trainer["minutes"]):
        trainer["minutes"] = minutes
        former_defaults.append("trainer.minutes")
    is_long = (trainer["epochs"] or 100) >= 100 and (trainer["minutes"] or 180) >= 180
    if is_long and model.get("freeze_stem") == "auto":  # its optimiser has a state for the stem
        model["freeze_stem"] = False
        former_defaults.append("model.freeze_stem")
    return former_defaults


def config_text(settings: TrainSettings) -> str:
    return to_yaml(settings.model_dump(mode="json", exclude=set(keys_with(TrainSettings, Is.NOT_STORED))))


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def defining_values(settings: TrainSettings, *ignored: Is) -> dict[str, Any]:
    """Return the values that make a run what it is, by dotted key, without those that have these traits."""
    left_out = keys_with(TrainSettings, Is.NOT_STORED, *ignored)
    if not settings.data.reads_root:
        left_out.append("data.root")
    if settings.model.image_size != "auto":
        left_out.append("model.square_side")
    keys = (key for key in keys_of(TrainSettings) if key not in left_out)
    return {key: to_jsonable_python(attrgetter(key)(settings)) for key in keys}


def differences(stored: TrainSettings, given: TrainSettings) -> dict[str, tuple[Any, Any]]:
    """Return the stored and the given value of each key that differs, and may not change on resume."""
    old, new = (defining_values(each, *MAY_CHANGE_ON_RESUME) for each in (stored, given))
    return {key: (old.get(key), value) for key, value in new.items() if value != old.get(key)}


def split_values(settings: TrainSettings) -> dict[str, Any]:
    """Return the values that decide which images and classes a run is validated on."""
    keys = ["data.val", "data.classes"] if settings.data.val else keys_with(TrainSettings, Is.SPLIT)
    if settings.data.val_country:
        keys.remove("data.seed")
    values = defining_values(settings)
    return {key: values.get(key) for key in keys if not why_unused("train", settings, key)}


class _Dumper(yaml.SafeDumper):
    """Keeps each list on one line."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)
