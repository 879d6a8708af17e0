"""`train -m`: many runs through Hydra's multirun, with any of its launchers and sweepers."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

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
from roaddet.core.errors import UserError
from roaddet.core.files import usable_path
from roaddet.core.launch_env import detect_launch_env
from roaddet.core.output_folder import OutputFolder
from roaddet.engine.lifecycle.resume import resolve_settings
from roaddet.engine.lifecycle.sweep import FINISHED, Outcomes, job_name

_HYDRA_FILES = ("multirun.yaml", "optimization_results.yaml")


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
        with out.held(), out.scratch() as scratch:
            out.reserve(_HYDRA_FILES)
            folder, outcomes = out.path, Outcomes(scratch.absolute())
            ended = _run_jobs(hydra, overrides, folder.absolute(), outcomes, {o.key_or_group for o in fixed})

    runs = [folder / name for name, outcome in ended.items() if outcome == FINISHED]
    failures = {name: outcome for name, outcome in ended.items() if outcome != FINISHED}
    log(f"\n{len(runs)} of {counted(len(ended), 'job')} finished.")
    for name, failure in failures.items():
        log(f"{name}: {failure}")
    if runs:
        print_next_step(folder, ["a folder for each job"], "compare", runs=folder)
    return SweepResult(folder, runs, failures)


def _run_jobs(
    hydra: Any, overrides: list[str], folder: Path, outcomes: Outcomes, fixed_keys: set[str]
) -> dict[str, str]:
    """Run all jobs, and return the outcome of each by its name."""
    task = partial(_run_job, folder, outcomes, fixed_keys)
    try:
        hydra.multirun("train", task, [*overrides, grammar.path_override("hydra.sweep.dir", folder)])
    except RuntimeError as error:  # submitit's for a refused or lost job, and for a missing srun
        return outcomes.read() | {"launcher": str(error).strip()}
    except Exception:
        # Hydra raises a failed job's error at the end, and Optuna one of its own if no trial finished.
        if set(outcomes.read().values()) <= {FINISHED}:
            raise
    return outcomes.read()


def _run_job(folder: Path, outcomes: Outcomes, fixed_keys: set[str], config: DictConfig) -> float:
    """Train one job, as Hydra's task function. Returns the objective, for sweepers that search."""
    started = time.monotonic()
    overrides = list(HydraConfig.get().overrides.task)
    swept = [o for o in overrides if grammar.key_of(o) not in fixed_keys]
    out, launch_env = folder / job_name(swept), detect_launch_env()
    is_main = launch_env is None or launch_env.rank == 0
    with outcomes.recording(out, is_main):
        with silenced(not is_main):
            log(f"\n== {out.name}")
            settings = settings_from(config, "train", TrainSettings).model_copy(update={"out": out})
            settings = resolve_settings(settings, overrides, frozenset(map(grammar.key_of, swept)))
        return train_with(settings, started, isolated=True).objective
