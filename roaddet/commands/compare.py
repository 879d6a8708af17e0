"""The `compare` command."""

import csv
import io
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import CompareSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import read_json, read_text
from roaddet.engine import run_folder
from roaddet.formats.spreadsheet import write_rows
from roaddet.metrics.comparison import FIGURES, Run, rank_groups
from roaddet.metrics.support import effective_truths, objective
from roaddet.report import comparison as report

_RESULTS = ("comparison.csv", "report.html")


@dataclass(frozen=True)
class CompareResult:
    out: Path
    rows: list[dict[str, Any]]  # as in comparison.csv: for each validation set, the best first


def compare(*arguments: str, **keywords: Any) -> CompareResult:
    """Rank the runs below a folder. Takes the keys of `roaddet compare`.

    >>> compare(runs="runs/policies").rows[0]["augment"]
    """
    settings = load_settings("compare", CompareSettings, to_overrides(arguments, keywords))
    out = output_folder("compare", settings, _RESULTS)
    if not settings.runs.is_dir():
        raise UserError(f"runs={settings.runs} is not a folder.")
    folders = list(_run_folders(settings.runs))
    metric = settings.metric or _usual_metric(folders)
    runs, left_out = [], {}
    for path in folders:
        name = path.relative_to(settings.runs).as_posix()
        try:
            runs.append(_read_run(path, name, metric))
        except UserError as error:
            left_out[name] = str(error)
            log(f"Left out {name}: {error}")
    if not runs:
        raise UserError(f"runs={settings.runs} holds no finished training run with {metric}.")

    groups = rank_groups(runs, metric)
    rows = report.spreadsheet_rows(groups)
    with out.writing() as staging:
        write_rows(staging / _RESULTS[0], rows)
        report.write_comparison_page(staging / _RESULTS[1], groups, metric, left_out)
    report.print_comparison(groups, metric)
    log(report.summary(groups, metric))
    best_run = max(groups[0].folds[0], key=lambda run: objective(run.metrics, metric))
    print_next_step(
        out.path, _RESULTS, "predict", weights=settings.runs / best_run.name / "best.pt", source="IMAGES"
    )
    return CompareResult(out.path, rows)


def _usual_metric(folders: list[Path]) -> str:
    """Accuracy, if most runs are classifiers."""
    tasks = []
    for folder in folders:
        with suppress(UserError):  # it is left out, with its reason
            tasks.append(run_folder.defining_settings(folder)["model.task"])
    return "accuracy" if 2 * tasks.count("classification") > len(tasks) else "AP50"


def _run_folders(root: Path) -> Iterator[Path]:
    seen = set()
    for name, subfolders, _ in os.walk(root, followlinks=True):
        path = Path(name)
        is_new = path.resolve() not in seen
        seen.add(path.resolve())
        is_run = is_new and run_folder.is_run(path)
        skipped = {run_folder.DEMO_DATA, "tensorboard"} if is_run else set()
        subfolders[:] = sorted(set(subfolders) - skipped) if is_new else []
        if is_run:
            yield path


def _read_run(path: Path, name: str, metric: str) -> Run:
    if not (path / run_folder.METRICS).exists():
        raise UserError("it has not finished.")
    metrics = read_json(path / run_folder.METRICS)
    if not isinstance(metrics, dict) or metrics.get(metric) is None or "truths" not in metrics:
        raise UserError(f"its {run_folder.METRICS} has no {metric}.")
    scores = [metrics[figure] for figure in FIGURES if metrics.get(figure) is not None]
    if not all(isinstance(score, int | float) and math.isfinite(score) for score in scores):
        raise UserError(f"its {run_folder.METRICS} has scores that are not numbers.")
    try:
        objective(metrics, metric)
        effective_truths(metrics, metric)
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"its {run_folder.METRICS} lacks the scores of each class.") from None
    return Run(name, run_folder.defining_settings(path), metrics, _read_history(path / "history.csv", metric))


def _read_history(path: Path, metric: str) -> list[dict[str, float]]:
    rows = csv.DictReader(io.StringIO(read_text(path) if path.exists() else ""))
    try:
        return [{"epoch": float(row["epoch"]), metric: float(row[metric])} for row in rows if row[metric]]
    except (KeyError, ValueError):
        log(f"{path} is not as roaddet wrote it, so its curve is left out.")
        return []
