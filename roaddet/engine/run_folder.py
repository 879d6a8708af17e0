"""A training run's folder: who may write to it, and with which settings."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from roaddet.config.compose import validated
from roaddet.config.train import TrainSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import as_tuple, read_text, write_text
from roaddet.core.launch_env import detect_launch_env, was_restarted
from roaddet.core.output_folder import OutputFolder
from roaddet.core.output_record import DEMO, RUN_HEADER, TRAIN, read_record
from roaddet.report.pages import ANALYSIS, REPORT

CONFIG, METRICS, BATCH_PICTURE, DEMO_DATA = "config.yaml", "metrics.json", "train_batch.jpg", "synthetic"
MEMBERS = "members"

# The loader processes of a killed run hold its lock until they notice, within five seconds.
_SECONDS_FOR_LOCK = 6
_RESULTS = (METRICS, "last.pt", "best.pt", "history.csv")
_FILES = (CONFIG, *_RESULTS, BATCH_PICTURE, REPORT, ANALYSIS)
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
        self._has_results = is_ours and any((path / name).exists() for name in _RESULTS)
        # A requeued job repeats its command, but must not overwrite its own progress.
        is_requeued = (
            is_ours and was_restarted() and defining_settings(path, _MACHINE_KEYS) == _defining(settings)
        )
        self.is_continued = self._has_results and (is_requeued or not settings.overwrite)
        if self.is_continued:
            advice = "Pass another out=, overwrite=true to replace it, or resume= in place of all other keys"
            _refuse_differences(path, settings, advice)

    def prepare(self) -> None:
        """Make sure that the run's files can be written, and draw the scenes of `data=demo`."""
        if not is_run(self.path) and (taken := [name for name in _FILES if (self.path / name).exists()]):
            raise UserError(
                f"{self.path / taken[0]} exists already, and is not a roaddet run's. Pass another out=."
            )
        self._output(TRAIN).check(_FILES)
        for given in self._inputs():
            if given.resolve().is_relative_to((self.path / MEMBERS).resolve()):
                raise UserError(f"This run reads {given}, which it would replace. Pass another out=.")
        if not self._has_results:
            self._write_config()  # at once, so that a run killed at any later moment can be resumed
        if self._draws_scenes:
            from roaddet.data.synthetic.demo import write_demo_data

            log(f"Synthetic road scenes go to {self.path / DEMO_DATA}")
            with self._output(DEMO).staging() as staging:
                write_demo_data(staging / DEMO_DATA, self._settings.data.scenes, self._settings.seed)

    def begin(self, *more_files: str) -> None:
        """Replace an earlier run, now that all input has proved usable."""
        if not self.is_continued:
            if self._has_results:
                self._write_config()
            if not self._draws_scenes:
                self._output(DEMO).clear()
            if not self._settings.model.family.combines_members:  # a vote has just trained its own
                self.remove_members()
        self._output(TRAIN).reserve([*_FILES[1:], *more_files])

    def abandon(self) -> None:
        """After a mistake, leave nothing of a run that never began."""
        signs = (*_RESULTS, BATCH_PICTURE, MEMBERS)
        if not self._settings.resume and not any((self.path / name).exists() for name in signs):
            self._output(DEMO).clear()
            self._output(TRAIN).clear()

    def remove_members(self, but: Collection[Path | None] = ()) -> None:
        """Delete the runs of an earlier vote's members."""
        for member in (self.path / MEMBERS).glob("*"):
            is_linked = member.resolve() != self.path.resolve() / MEMBERS / member.name
            if member not in but and not is_linked and is_run(member):
                with self._output(TRAIN, member).held():
                    self._output(DEMO, member).clear()
                    self._output(TRAIN, member).clear()
                with suppress(OSError):  # they may hold more
                    member.rmdir()
                    member.parent.rmdir()

    def written(self) -> list[str]:
        """Return the names of the run's files and folders."""
        files = read_record(self.path).files
        names = {name.partition("/")[0] for command in (TRAIN, DEMO) for name in files.get(command, ())}
        return sorted(names | ({MEMBERS} if (self.path / MEMBERS).exists() else set()))

    @property
    def _draws_scenes(self) -> bool:
        return self._settings.data.train is None and self._settings.data.name == "demo"

    def _output(self, command: str, folder: Path | None = None) -> OutputFolder:
        return OutputFolder(command, folder or self.path, overwrite=True, inputs=self._inputs())

    def _inputs(self) -> list[Path]:
        settings = self._settings
        members = tuple(Path(name) for name in settings.model.members if name.endswith(".pt"))
        given = members, settings.model.pretrained_file, settings.data.train, settings.data.val
        return [path for paths in given for path in as_tuple(paths)]

    def _write_config(self) -> None:
        """Write config.yaml in place of all the files of an earlier run."""
        stored = self._settings.model_dump(mode="json", exclude=set(_NOT_STORED))
        text = yaml.dump(stored, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        with self._output(TRAIN).staging() as staging:
            write_text(staging / CONFIG, f"{RUN_HEADER}\n{text}")


@contextmanager
def claim(out: Path | None, settings: TrainSettings) -> Iterator[RunFolder]:
    """Hold `out`, or a fresh folder, for this run."""
    output = OutputFolder(TRAIN, out)
    with output.held(_SECONDS_FOR_LOCK):
        folder = RunFolder(output.path, settings)
        try:
            yield folder
        except UserError:
            with suppress(UserError):  # the first error is the one to tell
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
    return (folder / CONFIG).is_file() and CONFIG in read_record(folder).files.get(TRAIN, ())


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
    if detect_launch_env():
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
