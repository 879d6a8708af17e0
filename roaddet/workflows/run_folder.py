"""A training run's folder: who may write to it, and with which settings."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from roaddet.core.errors import UserError, first_line
from roaddet.core.files import read_text, remove_unfinished_writes, write_text
from roaddet.core.placement import placement_from_launcher, was_restarted
from roaddet.report.pages import ANALYSIS, REPORT
from roaddet.workflows.config import validated
from roaddet.workflows.keys import as_tuple
from roaddet.workflows.output import locked
from roaddet.workflows.train_settings import TrainSettings

CONFIG, METRICS, BATCH_PICTURE, DEMO_DATA = "config.yaml", "metrics.json", "train_batch.jpg", "synthetic"
MEMBERS = "members"

_HEADER = "# The settings of this roaddet run.\n"
_RESULTS = (METRICS, "last.pt", "best.pt", "history.csv")
_BY_PRODUCTS = (BATCH_PICTURE, REPORT, ANALYSIS, "tensorboard", DEMO_DATA, MEMBERS)
_NOT_STORED = {"out": None, "resume": None, "overwrite": False}
# These say how a run uses its machine, so they may change when it is resumed.
# The first group leaves its results alone.
_RESOURCE_KEYS = frozenset(
    {
        "data.cache_gb",
        "trainer.device",
        "trainer.workers",
        "trainer.checkpoint_minutes",
        "trainer.gradient_checkpointing",
        "trainer.compile",
        "trainer.cuda_graphs",
        "trainer.autotune",
    }
)
_MACHINE_KEYS = _RESOURCE_KEYS | {
    "trainer.devices",
    "trainer.accumulate",
    "trainer.precision",
    "trainer.sync_bn",
}


class RunFolder:
    """A folder held for one run: a new one, or the same one going on."""

    def __init__(self, path: Path, settings: TrainSettings) -> None:
        self.path = path
        self._settings = settings
        is_ours = is_run(path)
        has_results = any((path / name).exists() for name in _RESULTS)
        # A requeued job repeats its command, but must not overwrite its own progress.
        is_requeued = (
            is_ours and was_restarted() and defining_settings(path, _MACHINE_KEYS) == _defining(settings)
        )
        self.is_continued = is_ours and has_results and (is_requeued or not settings.overwrite)
        if self.is_continued:
            advice = "Pass another out=, overwrite=true to replace it, or resume= in place of all other keys"
            _refuse_differences(path, settings, advice)
            return
        # Not even `overwrite` replaces what another program made.
        if not is_ours and (taken := [n for n in (CONFIG, *_RESULTS, *_BY_PRODUCTS) if (path / n).exists()]):
            raise UserError(
                f"{path / taken[0]} exists already, and is not a roaddet run's. Pass another out=."
            )
        self._refuse_to_replace_inputs()
        if is_ours:
            self._remove(DEMO_DATA)
        if not has_results:
            self._write_config()  # at once, so that a run killed at any later moment can be resumed

    def begin(self) -> None:
        """All input has proved usable. Only now does an earlier run make way."""
        if not self.is_continued:
            self._remove(*_RESULTS, REPORT, ANALYSIS, "tensorboard")
            if self._settings.model.name != "vote":  # which has just trained them
                self._remove(MEMBERS)
            self._write_config()

    def abandon(self) -> None:
        """After a mistake, leave nothing of a run that never began."""
        if not (self.is_continued or self._settings.resume):
            has_begun = any((self.path / name).exists() for name in (*_RESULTS, BATCH_PICTURE))
            has_begun = has_begun or (self.path / MEMBERS).exists()
            self._remove(DEMO_DATA, *([] if has_begun else [CONFIG]))

    def _write_config(self) -> None:
        stored = self._settings.model_dump(mode="json", exclude=set(_NOT_STORED))
        text = yaml.dump(stored, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        write_text(self.path / CONFIG, _HEADER + text)

    def _refuse_to_replace_inputs(self) -> None:
        settings = self._settings
        replaced = [(self.path / name).resolve() for name in _RESULTS + _BY_PRODUCTS]
        members = tuple(Path(name) for name in settings.model.members if name.endswith(".pt"))
        inputs = members, settings.model.pretrained_file, settings.data.train, settings.data.val
        for given in (path for paths in inputs for path in as_tuple(paths)):
            if any(map(given.resolve().is_relative_to, replaced)):
                raise UserError(f"This run reads {given}, which it would replace. Pass another out=.")

    def _remove(self, *names: str) -> None:
        for path in (self.path / name for name in names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


@contextmanager
def claim(path: Path, settings: TrainSettings) -> Iterator[RunFolder]:
    with locked(path):
        remove_unfinished_writes(path)
        folder = RunFolder(path, settings)
        try:
            yield folder
        except UserError:
            folder.abandon()
            raise


def default_under_slurm(settings: TrainSettings) -> Path | None:
    """A folder that a requeued job finds again, where a fresh one would start it over."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:6]
    return Path("runs", f"train-{os.environ['SLURM_JOB_ID']}-{digest}")


def defining_settings(folder: Path, ignored: frozenset[str] = _RESOURCE_KEYS) -> dict[str, Any]:
    """The settings that make the run in `folder` what it is, by their dotted keys."""
    return _defining(_stored_settings(folder), ignored)


def has_other_settings(folder: Path, settings: TrainSettings) -> bool:
    return is_run(folder) and defining_settings(folder, _MACHINE_KEYS) != _defining(settings)


def is_run(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / CONFIG).read_bytes().startswith(_HEADER.encode().strip())


def settings_to_resume(given: TrainSettings, given_keys: Sequence[str]) -> TrainSettings:
    """The settings of the run in `given.resume`. Those named in `given_keys` must agree with them."""
    assert given.resume is not None
    folder = given.resume.parent if given.resume.is_file() else given.resume
    if not (folder / CONFIG).is_file():
        raise UserError(f"resume={given.resume} is not a run's folder: it has no {CONFIG}.")
    if given.overwrite or (given.out and given.out.resolve() != folder.resolve()):
        raise UserError("resume= continues a run in its own folder. Leave out out= and overwrite=.")
    keys = [key if "." in key or key in ("seed", "challenge") else f"{key}.name" for key in given_keys]
    advice = "Leave that key out, or start a new run from its weights with model.pretrained=FILE"
    _refuse_differences(folder, given, advice, only=keys)

    values = _stored_settings(folder).model_dump(mode="json")
    if placement_from_launcher():
        values["trainer"]["devices"] = "auto"  # the launcher has settled the number
    for key in _MACHINE_KEYS.intersection(given_keys):
        section, name = key.split(".")
        values[section][name] = getattr(getattr(given, section), name)
    return validated(values | {"out": folder, "resume": folder}, TrainSettings)


def _stored_settings(folder: Path) -> TrainSettings:
    try:
        values = yaml.safe_load(read_text(folder / CONFIG)) | _NOT_STORED
        return validated(_migrated(values), TrainSettings)
    except (yaml.YAMLError, TypeError, KeyError, AttributeError, UserError) as error:
        raise UserError(f"{folder / CONFIG} does not hold a run's settings: {first_line(error)}.") from None


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Return today's form of an earlier release's config.yaml, which has `data.default_minutes`."""
    data, trainer = values["data"], values["trainer"]
    if _is_timed_by_default(values):
        trainer["minutes"] = data["default_minutes"]
    if "default_minutes" in data:
        # Today's defaults in place of those, so that old and new seeds of one setting compare as such.
        if data.pop("default_minutes") and data["name"] == "demo":
            data["default_epochs"] = 8
        if trainer["sync_bn"] and not trainer["recipe_batch_size"]:
            trainer["sync_bn"] = "auto"
    return values


def had_default_minutes(folder: Path) -> bool:
    """Whether the run's length is a time that an earlier release chose, as it did for data=demo."""
    return _is_timed_by_default(yaml.safe_load(read_text(folder / CONFIG)))


def _is_timed_by_default(values: dict[str, Any]) -> bool:
    trainer = values["trainer"]
    return bool(values["data"].get("default_minutes")) and not (trainer["epochs"] or trainer["minutes"])


def _refuse_differences(
    folder: Path, settings: TrainSettings, advice: str, only: Sequence[str] | None = None
) -> None:
    stored = defining_settings(folder)
    differences = [
        f"{key} is {stored.get(key)!s:.200} there, not {value!s:.200}"
        for key, value in _defining(settings).items()
        if value != stored.get(key) and (only is None or key in only)
    ]
    if differences:
        raise UserError(f"{folder} holds a run with other settings: {differences[0]}.\n{advice}.")


def _defining(settings: TrainSettings, ignored: frozenset[str] = _MACHINE_KEYS) -> dict[str, Any]:
    reads_root = settings.data.train is None and settings.data.name != "demo"
    values = _flattened(settings.model_dump(mode="json", exclude=set(_NOT_STORED)))
    return {key: value for key, value in values if key not in ignored and (reads_root or key != "data.root")}


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class _Dumper(yaml.SafeDumper):
    """Keeps each list on one line."""

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)
