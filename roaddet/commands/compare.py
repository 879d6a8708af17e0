"""The `compare` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import CompareSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.engine.lifecycle.finished_runs import find_runs, read_runs, usual_metric
from roaddet.formats.spreadsheet import write_rows
from roaddet.metrics.comparison import rank_groups
from roaddet.metrics.support import objective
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
    folders = list(find_runs(settings.runs))
    metric = settings.metric or usual_metric(folders)
    runs, left_out = read_runs(settings.runs, folders, metric)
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
    weights = settings.runs / best_run.name / "best.pt"
    print_next_step(out.path, _RESULTS, "predict", weights=weights, source="IMAGES")
    return CompareResult(out.path, rows)
