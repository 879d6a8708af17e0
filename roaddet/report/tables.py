"""Scores as terminal tables."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Column, Table

from roaddet.core.console import console, counted, say

_FIGURES = ("AP", "AP50", "AP75", "F1", "precision", "recall", "AUC")


def print_scores(metrics: Mapping[str, Any]) -> None:
    if "accuracy" in metrics:
        console.print(_table("class", metrics["per_class"], metrics, {}))
        errors = f"{counted(metrics['errors'], 'error')} in {counted(metrics['images'], 'image')}"
        say(f"Accuracy {metrics['accuracy']:.4f} ({errors}), kappa {figure(metrics['kappa'])}")
        return
    console.print(_table("class", metrics["per_class"], metrics, metrics.get("thresholds", {})))
    if len(metrics["per_country"]) > 1:
        console.print(_table("country", metrics["per_country"], metrics, {}))
    extras = {"AP small": "APs", "medium": "APm", "large": "APl"} if metrics["AP"] is not None else {}
    if "F1_top5" in metrics:
        extras["F1 as a submission"] = "F1_top5"
    if extras:
        say(", ".join(f"{title} {figure(metrics[key])}" for title, key in extras.items()))


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _table(
    title: str, rows: Mapping[str, Any], total: Mapping[str, Any], thresholds: Mapping[str, float]
) -> Table:
    names = [name for name in _FIGURES if name in total]

    def cells(figures: Mapping[str, Any]) -> list[str]:
        return [f"{figures['truths']:,}", *(figure(figures[name]) for name in names)]

    headings = ["images" if "accuracy" in total else "boxes", *names, *(["threshold"] if thresholds else [])]
    columns = [Column(heading, justify="right", no_wrap=True) for heading in headings]
    table = Table(Column(title, overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for name, figures in rows.items():
        table.add_row(name, *cells(figures), *([figure(thresholds.get(name))] if thresholds else []))
    table.add_row("all", *cells(total), style="bold")
    return table
