"""A training run's folder: who may write to it, and with which settings."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from roaddet.config.stored import config_text, differences, read_config, to_yaml
from roaddet.config.train import TrainSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, read_text, write_text
from roaddet.core.launch_env import was_restarted
from roaddet.core.output_folder import OutputFolder
from roaddet.core.output_record import DEMO, RUN_HEADER, TRAIN, read_record
from roaddet.data.dataset import Dataset
from roaddet.report.pages import ANALYSIS, REPORT

CONFIG, METRICS, BATCH_IMAGE, DEMO_DATA = "config.yaml", "metrics.json", "train_batch.jpg", "synthetic"
BEST, LAST, HISTORY, MEMBERS, RESOLVED = "best.pt", "last.pt", "history.csv", "members", "resolved.yaml"
VALIDATION_DIGEST = "validation_digest"  # a key of resolved.yaml

# The loader processes of a killed run hold its lock until they notice, within five seconds.
_SECONDS_FOR_LOCK = 6
_RESULTS = (METRICS, LAST, BEST, HISTORY)
_FILES = (CONFIG, RESOLVED, *_RESULTS, BATCH_IMAGE, REPORT, ANALYSIS)


class RunFolder:
    """A folder held for one run: a new one, or the same one going on."""

    def __init__(self, path: Path, settings: TrainSettings) -> None:
        self.path = path
        self._settings = settings
        is_ours = is_run(path)
        self._has_results = is_ours and any((path / name).exists() for name in _RESULTS)
        # A requeued job repeats its command, but must not overwrite its own progress.
        is_requeued = is_ours and was_restarted() and not has_other_settings(path, settings)
        self.is_continued = self._has_results and (is_requeued or not settings.overwrite)
        if self.is_continued:
            advice = "Pass another out=, overwrite=true to replace it, or resume= in place of all other keys"
            refuse_differences(path, settings, advice)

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
        if self._settings.data.is_demo:
            from roaddet.data.synthetic.demo import write_demo_data

            log(f"Synthetic road scenes go to {self.path / DEMO_DATA}")
            with self._output(DEMO).staging() as staging:
                write_demo_data(staging / DEMO_DATA, self._settings.data.scenes, self._settings.seed)

    def begin(self, *more_files: str) -> None:
        """Replace an earlier run, now that all input has proved usable."""
        if not self.is_continued:
            if self._has_results:
                self._write_config()
            if not self._settings.data.is_demo:
                self._output(DEMO).clear()
            if not self._settings.model.family.combines_members:  # a vote has just trained its own
                self.remove_members()
        self._output(TRAIN).reserve([*_FILES[1:], *more_files])

    def write_resolved(self, val: Dataset, values: dict[str, Any]) -> None:
        """Record the value that each `auto` took, and which images the run is validated on."""
        text = to_yaml(values | {VALIDATION_DIGEST: _digest(val)})
        write_text(self.path / RESOLVED, f"# What each `auto` in {CONFIG} became.\n{text}")

    def abandon(self) -> None:
        """After a mistake, leave nothing of a run that never began."""
        signs = (*_RESULTS, BATCH_IMAGE, MEMBERS)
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

    def _output(self, command: str, folder: Path | None = None) -> OutputFolder:
        return OutputFolder(command, folder or self.path, overwrite=True, inputs=self._inputs())

    def _inputs(self) -> list[Path]:
        settings = self._settings
        members = tuple(Path(name) for name in settings.model.members if name.endswith(".pt"))
        given = members, settings.model.pretrained_file, settings.data.train, settings.data.val
        return [path for paths in given for path in as_tuple(paths)]

    def _write_config(self) -> None:
        """Write config.yaml in place of all the files of an earlier run."""
        with self._output(TRAIN).staging() as staging:
            write_text(staging / CONFIG, f"{RUN_HEADER}\n{config_text(self._settings)}")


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
    """Return a folder that a requeued job finds again, where a fresh one would start it over."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:6]
    return Path("runs", f"train-{os.environ['SLURM_JOB_ID']}-{digest}")


def has_other_settings(folder: Path, settings: TrainSettings) -> bool:
    return is_run(folder) and bool(differences(read_config(folder / CONFIG).settings, settings))


def is_run(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and CONFIG in read_record(folder).files.get(TRAIN, ())


def refuse_differences(
    folder: Path, settings: TrainSettings, advice: str, only: Collection[str] | None = None
) -> None:
    """Raise if the run in `folder` has other settings, among all keys or `only` among these."""
    for key, (stored, given) in differences(read_config(folder / CONFIG).settings, settings).items():
        if only is None or key in only:
            raise UserError(
                f"{folder} holds a run with other settings: "
                f"{key} is {stored!s:.200} there, not {given!s:.200}.\n{advice}."
            )


def validation_digest(folder: Path) -> str | None:
    """Return the digest of the images that a run was validated on. Earlier releases wrote none."""
    with suppress(UserError, yaml.YAMLError, TypeError, KeyError):
        return str(yaml.safe_load(read_text(folder / RESOLVED))[VALIDATION_DIGEST])
    return None


def _digest(dataset: Dataset) -> str:
    """Return text that is equal for the same images and labels, in any folder and order."""
    images = sorted(
        repr([record.path.name, record.path.stat().st_size, record.names, record.boxes.round(1).tolist()])
        for record in dataset.records
        if record.path
    )
    return hashlib.sha256(repr(images).encode()).hexdigest()
