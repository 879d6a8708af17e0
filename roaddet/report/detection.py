"""The report on a detector: how good it is, and what to fix."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from roaddet.metrics.analysis import Analysis, f1_curve, precision_recall_curve
from roaddet.report.charts import Chart, Curve, training_charts
from roaddet.report.drawing import colour_of
from roaddet.report.gallery import galleries
from roaddet.report.scores_page import plotted_labels, write_scores_page

_ALL_COLOUR = "#1c2226"

# A title, and what tends to help.
KINDS = {
    "merged": (
        "One box over several true boxes",
        "The damage was found, but the labels divide it. Label neighbouring damage by one rule throughout.",
    ),
    "split": (
        "One true box in pieces",
        "The damage was found, but in parts. Label long damage by one rule, or use a larger model.",
    ),
    "loose": (
        "Loose box",
        "The right class in the right place, with an IoU under 0.5. Train for longer or with a larger "
        "input, or try tta=true.",
    ),
    "duplicate": (
        "Duplicate",
        "A second box on damage that another box has found. tta=true or an ensemble fuses many of these.",
    ),
    "diagonal_swap": (
        "D00 and D10 swapped on a diagonal",
        "A slanting crack is neither along nor across the road. Fix an angle for the labels, and do not "
        "rotate images in training.",
    ),
    "wrong_class": (
        "Other wrong class",
        "The right box with another class. See the confusion matrix, and check the labels with "
        "roaddet audit weights=FILE.",
    ),
    "left_out_label": (
        "False alarm on a left-out label",
        "It has a label of another class, such as a repair or a manhole. Train with that class too.",
    ),
    "background": (
        "False alarm on background",
        "Some may be damage without a label, which roaddet audit weights=FILE ranks. For the rest, add "
        "undamaged images of such roads.",
    ),
    "missed_small": (
        "Missed small damage",
        "Under a sixteenth of the image across. Raise model.square_side, or use tile=true on large frames.",
    ),
    "missed": ("Other miss", "Add images like these, train for longer, or use a larger model."),
}


def write_detection_report(
    folder: Path,
    subject: str,
    notes: Sequence[str],
    metrics: Mapping[str, Any],
    analysis: Analysis,
    history: Sequence[dict[str, float]] = (),
) -> None:
    errors = analysis.summary["errors"]
    by_gain = sorted(errors, key=lambda kind: (-(errors[kind]["F1_gain"] or 0), -errors[kind]["count"]))
    write_scores_page(
        folder,
        "detection.html",
        metrics,
        analysis.summary,
        subject=subject,
        notes=notes,
        image_accuracy=analysis.summary["image_accuracy"],
        errors={kind: errors[kind] for kind in by_gain},
        kinds=KINDS,
        galleries=galleries(analysis),
        charts=[*_score_charts(analysis, metrics), *training_charts(history, ("AP50", "AP", "F1"))],
    )


def _score_charts(analysis: Analysis, metrics: Mapping[str, Any]) -> list[Chart]:
    if (matches := analysis.ranked) is None:
        return []
    precisions, f1s = [], []
    for index, label in enumerate(plotted_labels(metrics)):
        name, colour = matches.classes[label], colour_of(index, on_white=True)
        own, threshold = metrics["per_class"][name], metrics.get("thresholds", {}).get(name)
        if own["truths"]:
            mark = own["recall"], own["precision"]
            precisions.append(Curve(name, colour, precision_recall_curve(matches, label), mark))
            f1s.append(Curve(name, colour, f1_curve(matches, label), threshold and (threshold, own["F1"])))
    return [
        Chart("Precision against recall, at IoU 0.5", "Recall", precisions),
        Chart("F1 against the threshold", "Threshold", [*f1s, Curve("all", _ALL_COLOUR, f1_curve(matches))]),
    ]
