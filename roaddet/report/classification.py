"""The report on a classifier: how good it is, where it errs, and what it looks at."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from roaddet.core.boxes import sides
from roaddet.core.errors import UserError
from roaddet.core.labelled import Record
from roaddet.core.resizing import rescale
from roaddet.data.images.patches import read_patch
from roaddet.metrics.classification import class_intervals, confusion, roc_curve
from roaddet.report.charts import Chart, Curve, training_charts
from roaddet.report.drawing import colour_of
from roaddet.report.pages import as_jpeg_source
from roaddet.report.scores_page import plotted_labels, write_scores_page

_MISTAKES_SHOWN = 12
_SIDE, _MAP_SIDE = 224, 112

# A patch to its `inference.grad_cam.Explanation`, where the model has one.
Explainer = Callable[[Record], Any]


@dataclass(frozen=True)
class Card:
    name: str
    target: str
    prediction: str
    images: list[str]  # the patch and perhaps its heat map, for <img> tags
    first_maps: Sequence[str] = ()
    last_maps: Sequence[str] = ()


def write_classification_report(
    folder: Path,
    subject: str,
    notes: Sequence[str],
    metrics: Mapping[str, Any],
    patches: Sequence[Record],
    probabilities: np.ndarray,
    history: Sequence[dict[str, float]] = (),
    explainer: Explainer | None = None,
) -> None:
    classes, targets = patches[0].classes, np.concatenate([patch.labels for patch in patches])
    of_target = probabilities[np.arange(len(targets)), targets]
    is_right = probabilities.argmax(axis=1) == targets
    wrong = [index for index in np.argsort(of_target, kind="stable") if not is_right[index]]
    plotted = plotted_labels(metrics)
    most_confident = [(of_target * (targets == n)).argmax() for n in plotted if is_right[targets == n].any()]
    curves = [
        Curve(classes[n], colour_of(index, on_white=True), roc_curve(targets == n, probabilities[:, n]))
        for index, n in enumerate(plotted)
        if metrics["per_class"][classes[n]]["AUC"] is not None
    ]
    roc = Chart("ROC: recall against false alarms", "Share of the other classes' images", curves)

    def card(index: int, with_maps: bool = False) -> Card:
        row = probabilities[index]
        return _card(patches[index], f"{classes[row.argmax()]} {row.max():.2f}", explainer, with_maps)

    mistakes = [
        {"image": patches[n].name, "truth": classes[targets[n]], "label": classes[probabilities[n].argmax()]}
        for n in wrong
    ]
    analysis = {
        "intervals": class_intervals(targets, probabilities, classes),
        "confusion": {"classes": classes, "counts": confusion(targets, probabilities).tolist()},
        "mistakes": mistakes,
    }
    write_scores_page(
        folder,
        "classification.html",
        metrics,
        analysis,
        subject=subject,
        notes=notes,
        charts=[*([roc] if curves else []), *training_charts(history, ("accuracy", "F1", "kappa"))],
        mistakes=[card(index) for index in wrong[:_MISTAKES_SHOWN]],
        examples=[card(index, with_maps=True) for index in most_confident],
    )


def _card(patch: Record, prediction: str, explainer: Explainer | None, with_maps: bool) -> Card:
    with suppress(UserError):  # a file of predictions may outlive its images
        pixels = read_patch(patch, _SIDE / sides(patch.boxes).max())
        pixels = rescale(pixels, _SIDE / max(pixels.shape[:2]))[0]
        if explainer is None or (explanation := explainer(patch)) is None:
            return Card(patch.name, patch.names[0], prediction, [as_jpeg_source(pixels)])
        heat = cv2.resize(explanation.heat, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
        images = pixels, cv2.addWeighted(pixels, 0.55, _coloured(heat), 0.45, 0)
        maps = [
            [as_jpeg_source(_coloured(_enlarged(each))) for each in layer if with_maps]
            for layer in (explanation.first_maps, explanation.last_maps)
        ]
        return Card(patch.name, patch.names[0], prediction, list(map(as_jpeg_source, images)), *maps)
    return Card(patch.name, patch.names[0], prediction, [])


def _enlarged(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (_MAP_SIDE, _MAP_SIDE), interpolation=cv2.INTER_NEAREST)


def _coloured(values: np.ndarray) -> np.ndarray:
    bgr = cv2.applyColorMap((255 * values).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
