"""Finding the runs below a folder, and reading their results for a comparison."""

import csv
import io
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from roaddet.config.keys import Is
from roaddet.config.stored import defining_values, read_config, split_values
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import read_json, read_text
from roaddet.core.task_table import TASKS, compared_metrics
from roaddet.engine.lifecycle.run_folder import CONFIG, DEMO_DATA, HISTORY, METRICS, is_run, validation_digest
from roaddet.metrics.comparison import Run
from roaddet.metrics.support import effective_targets, objective


def find_runs(root: Path) -> Iterator[Path]:
    """Yield each run's folder at any depth, once however many links lead to it."""
    seen = set()
    for name, subfolders, _ in os.walk(root, followlinks=True):
        path = Path(name)
        is_new = path.resolve() not in seen
        seen.add(path.resolve())
        is_new_run = is_new and is_run(path)
        skipped = {DEMO_DATA, "tensorboard"} if is_new_run else set()
        subfolders[:] = sorted(set(subfolders) - skipped) if is_new else []
        if is_new_run:
            yield path


def usual_metric(folders: list[Path]) -> str:
    """Return the metric to rank by: the first monitor of the task that most runs have."""
    tasks = []
    for folder in folders:
        with suppress(UserError):  # `read_runs` leaves it out, with its reason
            tasks.append(read_config(folder / CONFIG).settings.model.task)
    return max(TASKS, key=lambda spec: tasks.count(spec.name)).monitors[0]


def read_runs(root: Path, folders: list[Path], metric: str) -> tuple[list[Run], dict[str, str]]:
    """Return the runs that have `metric`, and why each other is left out. Names are relative to `root`."""
    runs, left_out = [], {}
    for folder in folders:
        name = folder.relative_to(root).as_posix()
        try:
            runs.append(_read_run(folder, name, metric))
        except UserError as error:
            left_out[name] = str(error)
            log(f"Left out {name}: {error}")
    # The same images may be reached by other settings. A run without a digest is still known by its settings.
    digests = [validation_digest(root / run.name) for run in runs]
    known = {run.validation: digest for run, digest in zip(runs, digests, strict=True) if digest}
    runs = [
        replace(run, split=digest or known.get(run.validation, run.split))
        for run, digest in zip(runs, digests, strict=True)
    ]
    return runs, left_out


def _read_run(folder: Path, name: str, metric: str) -> Run:
    if not (folder / METRICS).exists():
        raise UserError("it has not finished.")
    metrics = read_json(folder / METRICS)
    if not isinstance(metrics, dict) or metrics.get(metric) is None or "truths" not in metrics:
        raise UserError(f"its {METRICS} has no {metric}.")
    scores = [metrics[key] for key in compared_metrics() if metrics.get(key) is not None]
    if not all(isinstance(score, int | float) and math.isfinite(score) for score in scores):
        raise UserError(f"its {METRICS} has scores that are not numbers.")
    try:
        objective(metrics, metric)
        effective_targets(metrics, metric)
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"its {METRICS} lacks the scores of each class.") from None
    settings = read_config(folder / CONFIG).settings
    history = _read_history(folder / HISTORY, metric)
    return Run(name, defining_values(settings, Is.RESOURCE), metrics, history, repr(split_values(settings)))


def _read_history(path: Path, metric: str) -> list[dict[str, float]]:
    rows = csv.DictReader(io.StringIO(read_text(path) if path.exists() else ""))
    try:
        return [{"epoch": float(row["epoch"]), metric: float(row[metric])} for row in rows if row[metric]]
    except (KeyError, ValueError):
        log(f"{path} is not as roaddet wrote it, so its curve is left out.")
        return []
