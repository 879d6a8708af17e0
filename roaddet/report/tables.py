"""Scores in the terminal: tables, and the notes that go with them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

from roaddet.core.console import console, counted, log
from roaddet.core.task_table import spec_of_metrics
from roaddet.metrics.support import ENOUGH_TARGETS, rare_classes, rests_on_few

_SCORES = ("AP", "AP50", "AP75", "F1", "precision", "recall", "AUC")
_SIZES = {"AP small": "APs", "medium": "APm", "large": "APl"}
_RARE_CLASSES_NAMED = 5
_CHANCE = {"AP50": 0.02, "kappa": 0.05}  # kappa is 0 for guesses, whatever the shares of the classes


def print_detection_scores(metrics: Mapping[str, Any]) -> None:
    console.print(_table("class", metrics["per_class"], metrics, metrics.get("thresholds", {})))
    if len(metrics["per_country"]) > 1:
        console.print(_table("country", metrics["per_country"], metrics, {}))
    extras = dict(_SIZES) if metrics["AP"] is not None else {}
    if "F1_top5" in metrics:
        extras["F1 as a submission"] = "F1_top5"
    if extras:
        log(", ".join(f"{title} {_flagged_score(metrics, key)}" for title, key in extras.items()))
    if note := support_note(metrics, [*_SCORES, *_SIZES.values()]):
        log(note)


def print_classification_scores(metrics: Mapping[str, Any]) -> None:
    console.print(_table("class", metrics["per_class"], metrics, {}))
    errors = f"{counted(metrics['errors'], 'error')} in {counted(metrics['images'], 'image')}"
    log(f"Accuracy {metrics['accuracy']:.4f} ({errors}), kappa {format_score(metrics['kappa'])}")
    if note := support_note(metrics):
        log(note)


def print_validation_scores(metrics: dict[str, Any], print_scores: Callable[[dict[str, Any]], None]) -> None:
    epoch = f"best.pt is from epoch {metrics['epoch']:g}. " if "epoch" in metrics else ""
    log(f"\n{epoch}On the validation images:")
    print_scores(metrics)
    if "thresholds" in metrics:
        log("F1 is optimistic here: the thresholds were fitted on these same images.")


def warn_if_at_chance(metrics: dict[str, Any]) -> None:
    if any(metrics.get(name) is not None and metrics[name] < least for name, least in _CHANCE.items()):
        log(
            "\nThis model has learnt nothing yet: it does no better than chance on the validation images. "
            "Train for longer, or check the labels with `roaddet audit`."
        )


def support_note(metrics: Mapping[str, Any], shown: Sequence[str] = _SCORES) -> str:
    """Explain the asterisks on those `shown` scores that rest on a handful of targets. Empty without any."""
    rare = rare_classes(metrics)
    rows = metrics, *metrics["per_class"].values(), *metrics.get("per_country", {}).values()
    if not any(rests_on_few(row, name) for row in rows for name in shown):
        return ""
    unit = spec_of_metrics(metrics).target_unit
    note = f"* Rests on fewer than {ENOUGH_TARGETS} {unit}, or is a mean with such a class in it."
    return f"{note} Too few {unit}: {_listed_counts(rare)}." if rare else note


def _listed_counts(counts: Mapping[str, int]) -> str:
    named = [f"{name} ({counts[name]})" for name in sorted(counts, key=counts.__getitem__)]
    more = len(named) - _RARE_CLASSES_NAMED
    return ", ".join(named[:_RARE_CLASSES_NAMED]) + (f" and {more} more" if more > 0 else "")


def format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _flagged_score(row: Mapping[str, Any], name: str) -> str:
    return ("*" if rests_on_few(row, name) else "") + format_score(row[name])


def _table(
    title: str, rows: Mapping[str, Any], total: Mapping[str, Any], thresholds: Mapping[str, float]
) -> Table:
    names = [name for name in _SCORES if name in total]

    def cells(row: Mapping[str, Any]) -> list[str]:
        return [f"{row['truths']:,}", *(_flagged_score(row, name) for name in names)]

    headings = [spec_of_metrics(total).target_unit, *names, *(["threshold"] if thresholds else [])]
    columns = [Column(heading, justify="right", no_wrap=True) for heading in headings]
    table = Table(Column(title, overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for name, row in rows.items():
        table.add_row(name, *cells(row), *([format_score(thresholds.get(name))] if thresholds else []))
    table.add_row("all", *cells(total), style="bold")
    return table
