"""A run's final settings, from its command, the file that it fine-tunes and the folder that it goes on in."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from roaddet.config.compose import refuse_unused_keys, with_values
from roaddet.config.fine_tuning import INHERITED_KEYS, inherited_values
from roaddet.config.keys import keys_with
from roaddet.config.overrides import key_of
from roaddet.config.stored import MAY_CHANGE_ON_RESUME, StoredConfig, differences, read_config
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import why_unused
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.launch_env import detect_launch_env
from roaddet.engine.lifecycle.run_folder import CONFIG, LAST, METRICS, is_run, refuse_differences


def resolve_settings(
    settings: TrainSettings, overrides: Sequence[str], swept: frozenset[str] = frozenset()
) -> TrainSettings:
    """Return the settings to train with. `swept` names the keys that vary between the jobs of a sweep.

    A new run is refused the keys that have no effect, and inherits from the file that it fine-tunes.
    """
    given = {each for key in map(key_of, overrides) for each in (key, f"{key}.name")}
    if settings.resume:
        return _resumed(settings.resume, settings, given)
    if (out := settings.out) and not settings.overwrite and _has_progress(out):
        return with_values(settings, _left_to_the_folder(settings, read_config(out / CONFIG), given))
    for reason in refuse_unused_keys("train", settings, overrides, swept):
        log(f"In this job, {reason.partition('. ')[0].rstrip('.')}.")  # without the fix, as none is needed
    return with_values(settings, inherited_values(settings.model, given))


def _resumed(path: Path, settings: TrainSettings, given: set[str]) -> TrainSettings:
    """Return the settings of the run at `path`. The `given` keys must agree, or be free to change."""
    folder = path.parent if path.is_file() else path
    if not (folder / CONFIG).is_file():
        raise UserError(f"resume={path} is not a run's folder: it has no {CONFIG}.")
    if settings.overwrite or (settings.out and settings.out.resolve() != folder.resolve()):
        raise UserError("resume= continues a run in its own folder. Leave out out= and overwrite=.")
    advice = "Leave that key out, or start a new run from its weights with model.pretrained=FILE"
    refuse_differences(folder, settings, advice, only=given)

    changes: dict[str, Any] = {"out": folder, "resume": folder}
    if detect_launch_env():
        changes["trainer.devices"] = "auto"  # the launcher has settled the number
    for key in given.intersection(keys_with(TrainSettings, *MAY_CHANGE_ON_RESUME)):
        changes[key] = attrgetter(key)(settings)
    return with_values(read_config(folder / CONFIG).settings, changes)


def _has_progress(folder: Path) -> bool:
    return is_run(folder) and any((folder / name).exists() for name in (LAST, METRICS))


def _left_to_the_folder(settings: TrainSettings, stored: StoredConfig, given: set[str]) -> dict[str, Any]:
    """Return the stored values that a repeated command did not choose, and so does not contradict."""
    differing = differences(stored.settings, settings)
    if "model.name" in differing or "model.pretrained" in differing:
        return {}
    unchosen = [*stored.former_defaults, *(INHERITED_KEYS if settings.model.pretrained_file else ())]
    return {
        key: value
        for key, (value, _) in differing.items()
        if key not in given and (key in unchosen or why_unused("train", settings, key))
    }
