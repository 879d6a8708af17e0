"""Ranked groups of runs as a terminal table, a spreadsheet and a page."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from rich import box
from rich.table import Column, Table

from roaddet.core.console import console, counted
from roaddet.metrics.comparison import OBJECTIVE, Group, metrics_of, ranking_metric
from roaddet.metrics.support import ENOUGH_TARGETS, rests_on_few
from roaddet.report.pages import as_image_source, write_page
from roaddet.report.tables import format_score

_MOST_PLOTTED = 10
_MOST_SETTINGS_PRINTED = 3
_LONGEST_LABEL = 40
_COLOURS = colormaps["tab10"]


def spreadsheet_rows(groups: Sequence[Group]) -> list[dict[str, Any]]:
    return [
        {
            "rank": group.rank,
            **{_short(key): value for key, value in group.settings.items()},
            **_counts(group, groups),
            **{
                column: value
                for name in (*metrics_of(groups), OBJECTIVE)
                for column, value in ((name, group.mean(name)), (f"{name}_std", group.spread(name)))
            },
            "behind_best": group.behind,
            "noise": group.noise,
            "verdict": group.verdict,
            "folders": "; ".join(run.name for run in group.runs),
        }
        for group in groups
    ]


def summary(groups: Sequence[Group], metric: str) -> str:
    val_sets = [list(same) for _, same in groupby(groups, lambda group: group.val_set)]
    lines = [_outcome(same, groups) for same in val_sets if len(same) > 1]
    if len(groups) == 1:
        lines.append(f"{counted(len(groups[0].runs), 'run')} of one setting: there is nothing to rank.")
    if len(val_sets) > 1:
        lines.append(f"There are {len(val_sets)} validation sets, and rows of different ones are not ranked.")
    if any(_rests_on_few(group, metric) for group in groups):
        lines.append(f"* Rests on a class with fewer than {ENOUGH_TARGETS} validation examples.")
    if ranking_metric(groups, metric) == OBJECTIVE:
        lines.append(f"Ranks follow the objective: {metric} in which rare classes count for less.")
    return "\n".join(lines)


def _outcome(same: Sequence[Group], groups: Sequence[Group]) -> str:
    best, *others = same
    close = sum(group.verdict.startswith("within noise") for group in others)
    return (
        f"{_label(best, groups)} scores best. {close} of the {len(others)} other settings "
        f"{'is' if close == 1 else 'are'} within the noise of it."
    )


def _rests_on_few(group: Group, name: str) -> bool:
    return any(rests_on_few(run.metrics, name) for run in group.runs)


def _counts(group: Group, groups: Sequence[Group]) -> dict[str, int]:
    """Return the columns of counts. Validation sets and folds get one only where there are several."""
    counts = {"val_set": group.val_set} if groups[-1].val_set > 1 else {}
    if any(len(other.folds) > 1 for other in groups):
        counts["folds"] = len(group.folds)
    return counts | {"runs": len(group.runs)}


def print_comparison(groups: Sequence[Group], metric: str) -> None:
    rows = _readable_rows(groups, metric, [metric])
    if len(groups[0].settings) > _MOST_SETTINGS_PRINTED:
        settings = _readable_settings(groups[0], groups)
        rows = [
            {"#": "", "folder": _label(group, groups)}
            | {k: cell for k, cell in row.items() if k not in settings}
            for group, row in zip(groups, rows, strict=True)
        ]
    columns = [Column(heading, overflow="fold") for heading in rows[0]]
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*row.values())
    console.print(table)


def write_comparison_page(
    path: Path, groups: Sequence[Group], metric: str, left_out: Mapping[str, str]
) -> None:
    # Labels are the user's text: no mathematics in them, and the browser's fonts for any script.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        labelled = []
        for group in groups:
            rank = f"{group.rank}. " if group.rank else ""
            labelled.append((rank + _label(group, groups)[:_LONGEST_LABEL], group))
        plotted = labelled[:_MOST_PLOTTED]
        write_page(
            path,
            "comparison.html",
            metric=metric,
            summary=summary(groups, metric),
            rows=_readable_rows(groups, metric, metrics_of(groups)),
            groups=labelled,
            left_out=left_out,
            scores_plot=as_image_source(_scores_plot(plotted, ranking_metric(groups, metric))),
            curves_plot=as_image_source(_curves_plot(plotted, metric)),
        )


def _readable_rows(groups: Sequence[Group], metric: str, metrics: Sequence[str]) -> list[dict[str, str]]:
    def mean_and_spread(group: Group, name: str) -> str:
        spread = group.spread(name)
        flag = "*" if _rests_on_few(group, name) else ""
        return flag + format_score(group.mean(name)) + ("" if spread is None else f" ± {spread:.3f}")

    leading = ranking_metric(groups, metric), metric
    return [
        {
            "#": str(group.rank or ""),
            **_readable_settings(group, groups),
            **{heading: str(count) for heading, count in _counts(group, groups).items()},
            **{name: mean_and_spread(group, name) for name in leading},
            "behind": "" if group.noise is None else format_score(group.behind),
            "noise": "" if group.noise is None else format_score(group.noise),
            "verdict": group.verdict,
            **{name: mean_and_spread(group, name) for name in metrics if name not in leading},
        }
        for group in groups
    ]


def _readable_settings(group: Group, groups: Sequence[Group]) -> dict[str, str]:
    def readable(key: str, value: Any) -> str:
        paths = [other.settings[key] for other in groups]
        if all(isinstance(path, str) and Path(path).is_absolute() for path in paths):
            for folder in Path(value).parents:  # two drives share none
                if all(Path(path).is_relative_to(folder) for path in paths):
                    return str(Path(value).relative_to(folder))
        return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)

    return {_short(key): readable(key, value) for key, value in group.settings.items()}


def _short(key: str) -> str:
    return key.removesuffix(".name")


def _label(group: Group, groups: Sequence[Group]) -> str:
    if len(group.settings) > _MOST_SETTINGS_PRINTED:
        first, *others = group.runs
        return f"{first.name} (+{len(others)})" if others else first.name
    settings = _readable_settings(group, groups)
    return " ".join(f"{key}={value}" for key, value in settings.items()) or "all runs"


def _scores_plot(labelled: Sequence[tuple[str, Group]], metric: str) -> Figure:
    plot = Figure(figsize=(6, 4), layout="constrained")
    axes = plot.subplots()
    for row, (_, group) in enumerate(labelled):
        values = group.values(metric)
        axes.plot(values, [row] * len(values), "o", color=_COLOURS(row), alpha=0.5)
        if row and group.val_set != labelled[row - 1][1].val_set:
            axes.axhline(row - 0.5, color="black", linewidth=0.8)  # rows across it are not ranked
        mean = sum(values) / len(values)
        axes.errorbar(mean, row, xerr=group.spread(metric), fmt="|", markersize=16, color=_COLOURS(row))
    axes.set_yticks(range(len(labelled)), [label for label, _ in labelled])
    axes.set(xlabel=metric, ylim=(len(labelled) - 0.5, -0.5), title="Each run or fold, with mean and spread")
    axes.grid(axis="x", alpha=0.3)
    return plot


def _curves_plot(labelled: Sequence[tuple[str, Group]], metric: str) -> Figure:
    plot = Figure(figsize=(6, 4), layout="constrained")
    axes = plot.subplots()
    for row, (label, group) in enumerate(labelled):
        for index, run in enumerate(group.runs):
            scored = [entry for entry in run.history if metric in entry]
            epochs, values = ([entry[name] for entry in scored] for name in ("epoch", metric))
            axes.plot(epochs, values, ".-", color=_COLOURS(row), linewidth=1, label=None if index else label)
    axes.set(xlabel="epoch", ylabel=metric, title="Validation during training")
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(fontsize="small")
    return plot
