"""Scoring a classifier's weights, or a file of its predictions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roaddet.config.commands import EvaluateSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.labelled import Classification, Record
from roaddet.core.progress import ProgressBar
from roaddet.data import predictions
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import CROP_MARK, as_patches
from roaddet.data.loading import load_classification_dataset, require_boxes
from roaddet.data.splits.named import FOR_SCORING
from roaddet.engine.task import Evaluation
from roaddet.inference.class_predictor import ClassPredictor
from roaddet.metrics.scoring import Metrics
from roaddet.tasks.loading import Weights


def score_patches(
    patches: Sequence[Record], probabilities: Sequence[np.ndarray], classes: Sequence[str]
) -> Metrics:
    from roaddet.metrics.classification import score_classes  # scikit-learn is slow to load

    targets = np.concatenate([patch.labels for patch in patches])
    return score_classes(targets, np.stack(probabilities), classes)


def evaluate_weights(weights: Weights, settings: EvaluateSettings, staging: Path, out: Path) -> Evaluation:
    truth = _patches_to_score(settings, weights.classes)
    predictor: ClassPredictor = weights.predictor_for_command(len(truth.records))
    with ProgressBar("Predicting", len(truth.records)) as bar:
        rows = predictor.predict_records(truth.records, bar.advance)
    return _score_by_class_name(truth, [Classification(predictor.classes, row) for row in rows])


def evaluate_file(path: Path, settings: EvaluateSettings) -> Evaluation:
    truth = _patches_to_score(settings, None)
    if truth.records[0].name.rstrip("0123456789").endswith(CROP_MARK):
        raise UserError(
            f"{path} has a class for each whole image, and {truth.source} has boxes. Pass weights=."
        )
    found = predictions.read_classifications(path, truth)
    for patch, each in zip(truth.records, found, strict=True):
        if each is None or not each.classes:
            raise UserError(f"{path} has no class for {patch.name}, so it cannot be scored on these images.")
    return _score_by_class_name(truth, list(filter(None, found)))


def _patches_to_score(settings: EvaluateSettings, known: tuple[str, ...] | None) -> Dataset:
    if settings.threshold or settings.fit_thresholds:
        raise UserError("A classifier has no thresholds to set or fit.")
    truth = load_classification_dataset(
        settings.truth, settings.classes, "truth", True, known, settings.rename, FOR_SCORING
    )
    truth = as_patches(require_boxes(truth, "truth"))
    log(f"Scoring {truth.summary()}")
    return truth


def _score_by_class_name(truth: Dataset, found: Sequence[Classification]) -> Evaluation:
    known = list(dict.fromkeys(name for each in found for name in each.classes))
    if unknown := [name for name in truth.box_counts() if name not in known]:
        if len(unknown) == len(truth.box_counts()):
            raise UserError(
                f"The classifier has the classes {', '.join(known)}, but {truth.source} has "
                f"{', '.join(unknown)}. Match them with 'rename={{FOLDER:CLASS,FOLDER:CLASS}}'."
            )
        log(f"The classifier never gives {', '.join(unknown)}, so those images count as errors.")
    classes = [*known, *unknown]
    rows = np.zeros((len(found), len(classes)))
    for row, each in zip(rows, found, strict=True):
        row[list(map(classes.index, each.classes))] = each.probabilities
    records = truth.with_classes(classes).records
    return Evaluation(records, list(rows), score_patches(records, list(rows), classes))
