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
from roaddet.core.files import write_json
from roaddet.core.labelled import Record
from roaddet.core.resizing import rescale
from roaddet.data.images.patches import read_patch
from roaddet.metrics.classification import class_intervals, confusion, roc_curve
from roaddet.metrics.intervals import RESAMPLES, all_widened
from roaddet.report.charts import CLASSES_IN_MATRIX, CLASSES_PLOTTED, Chart, Curve, commonest, training_charts
from roaddet.report.drawing import colour_of
from roaddet.report.pages import ANALYSIS, REPORT, as_jpeg_source, write_page
from roaddet.report.tables import support_note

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
    explainer: Explainer = lambda _: None,
) -> None:
    classes, targets = patches[0].classes, np.concatenate([patch.labels for patch in patches])
    of_target, is_right = (
        probabilities[np.arange(len(targets)), targets],
        probabilities.argmax(axis=1) == targets,
    )
    wrong = [index for index in np.argsort(of_target, kind="stable") if not is_right[index]]
    counts = confusion(targets, probabilities)
    intervals = all_widened(class_intervals(targets, probabilities, classes), metrics)
    plotted, shown = commonest(metrics, CLASSES_PLOTTED), commonest(metrics, CLASSES_IN_MATRIX)
    most_confident = [
        (of_target * (targets == n)).argmax() for n in plotted if (is_right & (targets == n)).any()
    ]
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
    confusions = {"classes": classes, "counts": counts.tolist()}
    write_json(folder / ANALYSIS, {"intervals": intervals, "confusion": confusions, "mistakes": mistakes})
    write_page(
        folder / REPORT,
        "classification.html",
        subject=subject,
        notes=notes,
        support_note=support_note(metrics),
        metrics=metrics,
        intervals=intervals,
        resamples=RESAMPLES,
        charts=[
            *([roc] if curves else []),
            *training_charts(history, ("accuracy", "F1", "kappa")),
        ],
        matrix_names=[classes[n] for n in shown],
        matrix=counts[np.ix_(shown, shown)].tolist(),
        mistakes=[card(index) for index in wrong[:_MISTAKES_SHOWN]],
        examples=[card(index, with_maps=True) for index in most_confident],
    )


def _card(patch: Record, prediction: str, explainer: Explainer, with_maps: bool) -> Card:
    with suppress(UserError):  # a file of predictions may outlive its images
        pixels = read_patch(patch, _SIDE / sides(patch.boxes).max())
        pixels = rescale(pixels, _SIDE / max(pixels.shape[:2]))[0]
        if (explanation := explainer(patch)) is None:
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
    return cv2.cvtColor(
        cv2.applyColorMap((255 * values).astype(np.uint8), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB
    )
