"""Writing report.html for whichever kind of model was scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roaddet.core.labelled import Record
from roaddet.metrics.scoring import Metrics

if TYPE_CHECKING:
    from roaddet.models.contract import Model

# The modules that need scipy or torch are imported late here, so that `report=false` does not wait for them.


def write_report(
    folder: Path,
    subject: str,
    notes: Sequence[str],
    metrics: Metrics,
    records: Sequence[Record],
    answers: Sequence[Any],
    history: Sequence[dict[str, float]] = (),
    model: "Model | None" = None,
) -> None:
    """`answers` are detections or probabilities. A classifier's torch `model` adds Grad-CAM."""
    if "accuracy" in metrics:
        from roaddet.report.classification import write_classification_report

        write_classification_report(
            folder, subject, notes, metrics, records, np.stack(answers), history, lambda p: _explain(model, p)
        )
    else:
        from roaddet.metrics.analysis import analyse
        from roaddet.report.detection import write_detection_report

        is_ranked = metrics["AP"] is not None or not metrics["truths"]
        analysis = analyse(records, answers, metrics.get("thresholds"), is_ranked)
        write_detection_report(folder, subject, notes, metrics, analysis, history)


def _explain(model: "Model | None", patch: Record) -> Any:
    if model is None:
        return None
    from roaddet.inference.grad_cam import explain
    from roaddet.inference.parity import model_input
    from roaddet.models.classification.classifier import Classifier

    return explain(model, model_input(patch, model.metadata)) if isinstance(model, Classifier) else None
