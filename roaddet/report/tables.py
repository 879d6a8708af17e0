"""Scores as terminal tables."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Column, Table

from roaddet.core.console import console, counted, say
from roaddet.metrics.support import ENOUGH_TRUTHS, rare_classes, rests_on_few

_FIGURES = ("AP", "AP50", "AP75", "F1", "precision", "recall", "AUC")
_RARE_CLASSES_NAMED = 5


def print_scores(metrics: Mapping[str, Any]) -> None:
    console.print(_table("class", metrics["per_class"], metrics, metrics.get("thresholds", {})))
    if "accuracy" in metrics:
        errors = f"{counted(metrics['errors'], 'error')} in {counted(metrics['images'], 'image')}"
        say(f"Accuracy {metrics['accuracy']:.4f} ({errors}), kappa {figure(metrics['kappa'])}")
    else:
        _print_countries_and_sizes(metrics)
    if note := support_note(metrics):
        say(note)


def support_note(metrics: Mapping[str, Any]) -> str:
    """Explain the asterisks on scores that rest on a handful of truths. Empty where there are none."""
    rare, countries = rare_classes(metrics), metrics.get("per_country", {}).values()
    if not rare and not any(map(rare_classes, countries)):
        return ""
    unit = "images" if "accuracy" in metrics else "boxes"
    note = f"* Rests on fewer than {ENOUGH_TRUTHS} {unit}, or is a mean with such a class in it."
    return f"{note} Too few {unit}: {listed_counts(rare)}." if rare else note


def listed_counts(counts: Mapping[str, int]) -> str:
    named = [f"{name} ({counts[name]})" for name in sorted(counts, key=counts.__getitem__)]
    more = len(named) - _RARE_CLASSES_NAMED
    return ", ".join(named[:_RARE_CLASSES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _print_countries_and_sizes(metrics: Mapping[str, Any]) -> None:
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
        marked = (("*" if rests_on_few(figures, name) else "") + figure(figures[name]) for name in names)
        return [f"{figures['truths']:,}", *marked]

    headings = ["images" if "accuracy" in total else "boxes", *names, *(["threshold"] if thresholds else [])]
    columns = [Column(heading, justify="right", no_wrap=True) for heading in headings]
    table = Table(Column(title, overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for name, figures in rows.items():
        table.add_row(name, *cells(figures), *([figure(thresholds.get(name))] if thresholds else []))
    table.add_row("all", *cells(total), style="bold")
    return table
