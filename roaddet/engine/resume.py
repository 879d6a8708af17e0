"""A run's final settings, from its command, the file that it fine-tunes and the folder that it goes on in."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

from roaddet.config.compose import refuse_unused_keys, validated
from roaddet.config.fine_tuning import INHERITED_KEYS, inherited_values
from roaddet.config.overrides import key_of
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import why_unused
from roaddet.core.console import log
from roaddet.engine import run_folder


def resolve_settings(
    settings: TrainSettings, overrides: Sequence[str], swept: frozenset[str] = frozenset()
) -> TrainSettings:
    """Refuse the keys that have no effect, and fill in those that fine-tuning inherits.

    `swept` names the keys that vary between the jobs of a sweep.
    """
    given, stored = set(map(key_of, overrides)), _settings_in_folder(settings)
    if stored:
        return _with_values(settings, _kept_from_folder(settings, stored, given))
    for reason in refuse_unused_keys("train", settings, overrides, swept):
        log(f"In this job, {reason.partition('. ')[0].rstrip('.')}.")  # without the fix, as none is needed
    return _with_values(settings, inherited_values(settings.model, given))


def _settings_in_folder(settings: TrainSettings) -> dict[str, Any] | None:
    """Return the settings of the run that this command resumes or skips, if there is one."""
    out = settings.out
    if out is None or settings.overwrite or not run_folder.is_run(out):
        return None
    has_results = any((out / name).exists() for name in ("last.pt", run_folder.METRICS))
    return run_folder.defining_settings(out) if has_results else None


def _kept_from_folder(settings: TrainSettings, stored: dict[str, Any], given: set[str]) -> dict[str, Any]:
    """Return the stored values that must not count as other settings, as the command did not choose them."""
    assert settings.out is not None
    own, model = settings.model_dump(mode="json"), settings.model
    if (stored["model.name"], stored["model.pretrained"]) != (model.name, model.pretrained):
        return {}
    inherited = INHERITED_KEYS if model.pretrained_file else ()
    kept = {
        key: value
        for key, value in stored.items()
        if key.removesuffix(".name") not in given
        and value != reduce(getitem, key.split("."), own)
        and (key in inherited or why_unused("train", settings, key))
    }
    has_length = settings.trainer.epochs or settings.trainer.minutes
    if not has_length and run_folder.had_default_minutes(settings.out):
        kept["trainer.minutes"] = stored["trainer.minutes"]
    return kept


def _with_values(settings: TrainSettings, changes: dict[str, Any]) -> TrainSettings:
    if not changes:
        return settings
    values = settings.model_dump()
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(getitem, sections, values)[name] = value
    return validated(values, TrainSettings)
