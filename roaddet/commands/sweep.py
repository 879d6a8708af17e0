"""`train -m`: many runs through Hydra's multirun, with any of its launchers and sweepers."""

import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from roaddet.commands.output import print_next_step
from roaddet.commands.train import train_with
from roaddet.config import overrides as grammar
from roaddet.config.compose import check_keys, own_hydra, settings_from, to_overrides
from roaddet.config.train import TrainSettings
from roaddet.core.console import counted, log, silenced
from roaddet.core.errors import Interrupted, UserError, describe_failure
from roaddet.core.files import read_text, usable_path, write_text
from roaddet.core.launch_env import detect_launch_env
from roaddet.core.output_folder import OutputFolder
from roaddet.engine.resume import resolve_settings

_FINISHED = "finished"
_HYDRA_FILES = ("multirun.yaml", "optimization_results.yaml")
_LONGEST_NAME = 120


@dataclass(frozen=True)
class SweepResult:
    out: Path
    runs: list[Path]  # the folders of the jobs that finished
    failures: dict[str, str]  # the error of each job that did not, by the name of its folder


def sweep(*arguments: str, **keywords: Any) -> SweepResult:
    """Train once for each combination of comma-separated values, as `roaddet train -m` does.

    >>> sweep("augment=none,v1", "seed=0,1,2", data="demo", out="runs/policies")
    """
    if detect_launch_env():
        raise UserError(
            "Start a sweep as one process. Give its jobs trainer.devices=N, or hydra/launcher=slurm."
        )
    overrides = to_overrides(arguments, keywords, sweeping=True)
    check_keys("train", TrainSettings, overrides, sweeping=True)
    with own_hydra() as hydra:
        fixed = [o for o in OverridesParser.create().parse_overrides(overrides) if not o.is_sweep_override()]
        config = hydra.compose_config("train", [str(o.input_line) for o in fixed], run_mode=RunMode.MULTIRUN)
        if config.resume or any(grammar.key_of(override) == "resume" for override in overrides):
            raise UserError("To go on with a sweep, run its command again with the same out=.")
        out = OutputFolder("sweep", config.out and usable_path(Path(config.out)), overwrite=True)
        # Jobs may run on other machines, so they leave their outcomes on the disk that all share.
        with out.held(), out.scratch() as outcomes:
            out.reserve(_HYDRA_FILES)
            folder = out.path
            job = _SweepJob(folder.absolute(), outcomes.absolute(), frozenset(o.key_or_group for o in fixed))
            ended = _run_jobs(hydra, job, overrides)

    runs = [folder / name for name, outcome in ended.items() if outcome == _FINISHED]
    failures = {name: outcome for name, outcome in ended.items() if outcome != _FINISHED}
    log(f"\n{len(runs)} of {counted(len(ended), 'job')} finished.")
    for name, failure in failures.items():
        log(f"{name}: {failure}")
    if runs:
        print_next_step(folder, ["a folder for each job"], "compare", runs=folder)
    return SweepResult(folder, runs, failures)


def _run_jobs(hydra: Any, job: "_SweepJob", overrides: Sequence[str]) -> dict[str, str]:
    """The outcome of each job, by its name."""

    def outcomes() -> dict[str, str]:
        return {path.name: read_text(path) for path in sorted(job.outcomes.glob("[!.]*"))}

    try:
        hydra.multirun("train", job, [*overrides, grammar.path_override("hydra.sweep.dir", job.folder)])
    except Exception as error:
        if type(error).__module__.startswith("submitit") or "srun" in str(error):
            return outcomes() | {"launcher": str(error).strip()}
        # Hydra raises a failed job's error at the end, and Optuna one of its own if no trial finished.
        if set(outcomes().values()) <= {_FINISHED}:
            raise
    return outcomes()


class _ReportedFailure(Exception):
    """Tells Hydra that a job failed. Its error is among the outcomes already."""


@dataclass(frozen=True)
class _SweepJob:
    """Hydra's task function. It returns the objective, for sweepers that search."""

    folder: Path
    outcomes: Path
    fixed_keys: frozenset[str]

    def __call__(self, config: DictConfig) -> float:
        started = time.monotonic()
        overrides = list(HydraConfig.get().overrides.task)
        swept = [o for o in overrides if grammar.key_of(o) not in self.fixed_keys]
        name = _folder_name(swept)
        launch_env = detect_launch_env()
        is_main = launch_env is None or launch_env.rank == 0
        with silenced(not is_main):
            log(f"\n== {name}")
        if is_main:
            self._record(name, "It began, but left no result.")
        try:
            settings = settings_from(config, "train", TrainSettings).model_copy(
                update={"out": self.folder / name}
            )
            with silenced(not is_main):
                settings = resolve_settings(settings, overrides, frozenset(map(grammar.key_of, swept)))
            objective = train_with(settings, started, isolated=True).objective
        except Interrupted as interruption:
            if "SUBMITIT_EXECUTOR" in os.environ and interruption.signal_number != signal.SIGINT:
                _exit_to_be_requeued(interruption, is_main)
            raise Interrupted(
                f"Stopped in {name}. To go on, run the same command with out={self.folder}.",
                interruption.signal_number,
            ) from None
        except Exception as error:
            failure = describe_failure(error)
            if is_main:
                print(f"Error: {failure}", file=sys.stderr)
                self._record(name, failure)
            raise _ReportedFailure(name) from None
        if is_main:
            self._record(name, _FINISHED)
        return objective

    def _record(self, name: str, outcome: str) -> None:
        if self.outcomes.exists():  # a cluster's job outlives a sweep that has stopped waiting
            write_text(self.outcomes / name, outcome)


def _folder_name(swept: Sequence[str]) -> str:
    """By settings rather than by number, so that a sweep with more values still finds its finished jobs."""
    exact = ",".join(sorted(re.sub(r"='([\w.-]+)'$", r"=\1", override) for override in swept)) or "job"
    name = re.sub(r"[^\w.,=+\[\]-]+", "_", exact, flags=re.ASCII)[:_LONGEST_NAME]
    return (
        name if name == exact else f"{name}-{hashlib.sha256(exact.encode(errors='replace')).hexdigest()[:6]}"
    )


def _exit_to_be_requeued(interruption: Interrupted, is_main: bool) -> NoReturn:
    """End a task of submitit whose run is saved, and requeue its job unless that was cancelled."""
    import submitit

    if not is_main:
        sys.exit(0)  # on a failing status, Slurm may kill the main rank before it has requeued
    log(interruption.message)
    job = submitit.JobEnvironment()
    if job.cluster != "slurm" or _is_running(job.job_id):
        # submitit requeues on its warning signal alone. It ignores the SIGTERM of a pre-emption.
        signal.raise_signal(signal.Signals[f"SIG{job.USR_SIG}"])
    sys.exit(128 + interruption.signal_number)


def _is_running(job_id: str) -> bool:
    """False once Slurm ends or requeues the job itself. Requeueing it then would undo an scancel."""
    shown = subprocess.run(["scontrol", "show", "job", job_id], stdout=subprocess.PIPE, check=False)
    return b"JobState=RUNNING" in shown.stdout
