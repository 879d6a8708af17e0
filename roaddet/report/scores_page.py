"""What the reports on detectors and classifiers share: intervals, the confusion matrix and the two files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from roaddet.core.files import write_json
from roaddet.metrics.intervals import RESAMPLES, all_widened
from roaddet.report.pages import ANALYSIS, REPORT, write_page
from roaddet.report.tables import support_note

_CLASSES_PLOTTED, _CLASSES_IN_MATRIX = 7, 24


def plotted_labels(metrics: Mapping[str, Any], count: int = _CLASSES_PLOTTED) -> list[int]:
    """Return the labels of the `count` classes with the most targets, in their own order."""
    targets = [each["truths"] for each in metrics["per_class"].values()]
    return sorted(np.argsort(np.negative(targets), kind="stable")[:count].tolist())


def write_scores_page(
    folder: Path, template: str, metrics: Mapping[str, Any], analysis: dict[str, Any], **values: Any
) -> None:
    """Write analysis.json, which has `intervals` and `confusion`, and report.html with these `values`."""
    intervals = all_widened(analysis["intervals"], metrics)
    write_json(folder / ANALYSIS, analysis | {"intervals": intervals})
    names, counts = list(metrics["per_class"]), np.array(analysis["confusion"]["counts"])
    shown = plotted_labels(metrics, _CLASSES_IN_MATRIX)
    if len(counts) > len(names):  # a detector's matrix
        names, shown = [*names, "background"], [*shown, len(names)]
    write_page(
        folder / REPORT,
        template,
        metrics=metrics,
        support_note=support_note(metrics),
        intervals=intervals,
        resamples=RESAMPLES,
        matrix_names=[names[index] for index in shown],
        matrix=counts[np.ix_(shown, shown)].tolist(),
        **values,
    )
