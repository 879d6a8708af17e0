"""A training run's folder: who may write to it, and with which settings."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from roaddet.core.errors import UserError, first_line
from roaddet.core.files import read_text, remove_unfinished_writes, write_text
from roaddet.workflows.config import validated
from roaddet.workflows.settings import TrainSettings

CONFIG, METRICS, BATCH_PICTURE, DEMO_DATA = "config.yaml", "metrics.json", "train_batch.jpg", "synthetic"

_HEADER = "# The settings of this roaddet run.\n"
_RESULTS = ("best.pt", "last.pt", METRICS, "history.csv")
_BY_PRODUCTS = (BATCH_PICTURE, "tensorboard", DEMO_DATA)
_NOT_STORED = {"out": None, "resume": None, "overwrite": False}
# These say how a run uses its machine, not what it is, so they may change between sittings.
_MACHINE_KEYS = frozenset(
    {"data.cache_gb"}
    | {f"trainer.{name}" for name in ("device", "workers", "accumulate", "precision", "checkpoint_minutes")}
)


@contextmanager
def claim(folder: Path, settings: TrainSettings) -> Iterator[None]:
    """Hold `folder` for a run with `settings`: a new one, or the same one going on."""
    with _locked(folder):
        remove_unfinished_writes(folder)
        is_ours = (folder / CONFIG).is_file() and read_text(folder / CONFIG).startswith(_HEADER)
        results = [name for name in _RESULTS if (folder / name).exists()]
        if settings.overwrite or (is_ours and not results):
            _remove(folder, _RESULTS + (_BY_PRODUCTS if is_ours else ()), settings)
        elif is_ours:
            _refuse_differences(folder, settings, advice="Pass another out=, or overwrite=true to replace it")
        elif taken := [name for name in (CONFIG, *_RESULTS, *_BY_PRODUCTS) if (folder / name).exists()]:
            raise UserError(f"{folder / taken[0]} exists already. Pass another out=, or overwrite=true.")
        # First of all, so that a run killed at any later moment can be resumed.
        stored = settings.model_dump(mode="json", exclude=set(_NOT_STORED))
        write_text(
            folder / CONFIG, _HEADER + yaml.dump(stored, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        )
        try:
            yield
        except UserError:
            if not settings.resume and not any(
                (folder / name).exists() for name in (*_RESULTS, BATCH_PICTURE)
            ):
                _remove(folder, (*_BY_PRODUCTS, CONFIG), settings)
            raise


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

    values = _stored_values(folder)
    for key in _MACHINE_KEYS.intersection(given_keys):
        section, name = key.split(".")
        values[section][name] = getattr(getattr(given, section), name)
    return validated(values | {"out": folder, "resume": folder}, TrainSettings)


def _stored_values(folder: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(read_text(folder / CONFIG)) | _NOT_STORED
        return validated(values, TrainSettings).model_dump(mode="json")
    except (yaml.YAMLError, TypeError, UserError) as error:
        raise UserError(f"{folder / CONFIG} does not hold a run's settings: {first_line(error)}.") from None


def _refuse_differences(
    folder: Path, settings: TrainSettings, advice: str, only: Sequence[str] | None = None
) -> None:
    stored = dict(_flattened(_stored_values(folder)))
    differences = [
        f"{key} is {stored[key]!s:.200} there, not {value!s:.200}"
        for key, value in _flattened(settings.model_dump(mode="json", exclude=set(_NOT_STORED)))
        if value != stored[key] and key not in _MACHINE_KEYS and (only is None or key in only)
    ]
    if differences:
        raise UserError(f"{folder} holds a run with other settings: {differences[0]}.\n{advice}.")


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _remove(folder: Path, names: Sequence[str], settings: TrainSettings) -> None:
    paths = [folder / name for name in names if (folder / name).exists()]
    for given in filter(None, (settings.model.pretrained_file, settings.data.train, settings.data.val)):
        if any(given.resolve().is_relative_to(path.resolve()) for path in paths):
            raise UserError(f"This run reads {given}, which it would replace. Pass another out=.")
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is writing to {folder}. Wait for it, or pass another out=.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {first_line(error)}. Pass another out=.") from None
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


class _Dumper(yaml.SafeDumper):
    """Keeps each list on one line."""

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)
