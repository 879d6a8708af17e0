"""The answers that `evaluate` scores, from weights or from a file, lined up with the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roaddet.commands.load import weights_files
from roaddet.config.commands import EvaluateSettings
from roaddet.core import challenge
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.labelled import Classification, Detections
from roaddet.core.progress import ProgressBar
from roaddet.data import predictions
from roaddet.data.dataset import Dataset
from roaddet.data.images.patches import CROP_MARK, are_patches, as_patches
from roaddet.data.loading import load_classification_dataset, load_dataset, require_boxes
from roaddet.data.splits.named import FOR_SCORING
from roaddet.formats import combination
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds

if TYPE_CHECKING:
    from roaddet.inference.class_predictor import ClassPredictor
    from roaddet.inference.predictor import Predictor

COMBINATION = "combination.json"


@dataclass(frozen=True)
class Answers:
    truth: Dataset
    found: Sequence[Any]  # for each record, its detections or its probabilities
    thresholds: Mapping[str, float] | None = None
    year: int | None = None
    ranked: bool = True  # a submission is not
    notes: Sequence[str] = ()

    def metrics(self) -> Metrics:
        if are_patches(self.truth):
            from roaddet.metrics.classification import score_classes  # scipy is slow to load

            truths = np.concatenate([patch.labels for patch in self.truth.records])
            return score_classes(truths, np.stack(self.found), self.truth.classes)
        metrics = score(self.truth.records, self.found, self.thresholds, self.year, self.ranked)
        return metrics if self.ranked else metrics | {"F1_top5": metrics["F1"]}


def answers_of_classifier(predictor: "ClassPredictor", settings: EvaluateSettings) -> Answers:
    truth = _patches_to_score(settings, predictor.classes)
    with ProgressBar("Predicting", len(truth.records)) as bar:
        rows = predictor.predict_records(truth.records, bar.advance)
    return _by_class_name(truth, [Classification(predictor.classes, row) for row in rows])


def classes_in_file(settings: EvaluateSettings, path: Path) -> Answers:
    truth = _patches_to_score(settings, None)
    if truth.records[0].name.rstrip("0123456789").endswith(CROP_MARK):
        raise UserError(
            f"{path} has a class for each whole picture, and {truth.source} has boxes. Pass weights=."
        )
    found = predictions.read_classifications(path, truth)
    for patch, each in zip(truth.records, found, strict=True):
        if each is None or not each.classes:
            raise UserError(f"{path} has no class for {patch.name}, so it cannot be scored on these images.")
    return _by_class_name(truth, list(filter(None, found)))


def _patches_to_score(settings: EvaluateSettings, known: tuple[str, ...] | None) -> Dataset:
    if settings.threshold or settings.fit_thresholds:
        raise UserError("A classifier has no thresholds to set or fit.")
    truth = load_classification_dataset(
        settings.truth, settings.classes, "truth", True, known, settings.rename, FOR_SCORING
    )
    truth = as_patches(require_boxes(truth, "truth"))
    log(f"Scoring {truth.summary()}")
    return truth


def _by_class_name(truth: Dataset, found: Sequence[Classification]) -> Answers:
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
    return Answers(truth.with_classes(classes), list(rows))


def _read_truth(
    settings: EvaluateSettings, need_pictures: bool, default: tuple[str, ...] | None = None
) -> Dataset:
    truth = load_dataset(
        settings.truth, settings.classes, "truth", need_pictures, default, settings.rename, FOR_SCORING
    )
    if not truth.box_counts():
        raise UserError(
            f"truth={settings.truth} has no box in its {counted(len(truth.records), 'image')}, so there is "
            "nothing to score. If they are unlabelled, `roaddet predict` shows what a model finds in them."
        )
    return truth


def answers_of_detector(
    predictor: "Predictor", settings: EvaluateSettings, staging: Path, out: Path
) -> Answers:
    files, stored = weights_files(settings)
    truth = _read_truth(settings, need_pictures=True, default=predictor.classes)
    if unknown := [name for name in truth.classes if name not in predictor.classes]:
        log(f"The model does not know {', '.join(unknown)}, so those boxes count as missed.")
    log(f"Scoring {truth.summary()}")
    with ProgressBar("Predicting", len(truth.records)) as bar:
        detections = predictor.predict_records(truth.records, bar.advance)
    thresholds = dict(predictor.thresholds(settings.threshold))
    notes = ["F1 uses the stored thresholds. It is optimistic on the images that they were fitted on."]
    if settings.fit_thresholds:
        fitted = fit_thresholds(match_all(truth.records, [d.with_classes(truth.classes) for d in detections]))
        # A class that these images lack keeps its threshold.
        thresholds |= {name: fitted[name] for name in truth.box_counts() if name in thresholds}
        view_options = predictor.view_options
        combination.write(staging / COMBINATION, out, files, view_options.tta, view_options.tile, thresholds)
        notes = ["F1 is optimistic here: the thresholds were fitted on these same images."]
    elif settings.threshold:
        notes = []
    elif not predictor.is_plain and not stored:
        notes = ["F1 uses each model's own thresholds. fit_thresholds=true fits them for this combination."]
    year = settings.challenge or challenge.infer_year(truth.classes)
    return Answers(truth, detections, thresholds, year, notes=notes)


def detections_in_file(settings: EvaluateSettings, path: Path) -> Answers:
    kind = predictions.kind_of(path)
    truth = _read_truth(settings, need_pictures=False)
    year = settings.challenge or challenge.infer_year(truth.classes)
    if kind == "submission":
        return _answers_in_submission(settings, path, truth, year)

    read = predictions.read_coco_results if kind == "coco" else predictions.read_detections
    detections = _missing_as_empty(read(path, truth), path)
    predicted = {name for found in detections for name in found.classes}
    if settings.classes is None:
        if predicted and truth.classes and predicted.isdisjoint(truth.classes):
            raise UserError(
                f"{path} has the classes {', '.join(sorted(predicted))}, but {truth.source} has "
                f"{', '.join(truth.classes)}. Pass classes=[...]; for YOLO labels, it names the ids in order."
            )
        if never := [name for name in truth.classes if name not in predicted]:
            log(f"Never predicted, so all missed: {', '.join(never)}. classes=[...] leaves classes out.")
        truth = truth.with_classes([*truth.classes, *sorted(predicted.difference(truth.classes))])
        year = settings.challenge or challenge.infer_year(truth.classes)
    elif others := sorted(predicted.difference(truth.classes)):
        log(f"predictions: boxes left out, not among the classes: {', '.join(others)}")
    log(f"Scoring {truth.summary()}")
    thresholds = dict.fromkeys(truth.classes, settings.threshold) if settings.threshold else None
    return Answers(truth, detections, thresholds, year)


def _answers_in_submission(
    settings: EvaluateSettings, path: Path, truth: Dataset, year: int | None
) -> Answers:
    if settings.threshold is not None:
        raise UserError("A submission has no scores, so threshold= does not apply.")
    if (
        year == 2018
        and not settings.challenge
        and any(challenge.is_named_as_since_2020(r.name) for r in truth.records)
    ):
        year = None  # the later data sets hold the same eight labels
    if year is None:
        raise UserError(
            f"A submission's class numbers depend on the year, and the classes {', '.join(truth.classes)} "
            "do not settle it. Pass challenge=2018 or challenge=2020."
        )
    classes = [
        name for name in challenge.CLASSES[year] if name in (settings.classes or challenge.CLASSES[year])
    ]
    if set(classes).isdisjoint(truth.classes):
        raise UserError(
            f"{truth.source} has no class of challenge={year}. For YOLO labels, pass classes=[...]."
        )
    if others := [name for name in truth.classes if name not in classes]:
        log(f"truth: boxes left out, not classes of the {year} challenge: {', '.join(others)}")
    truth = truth.with_classes(classes)
    lines = _missing_as_empty(predictions.read_submission(path, truth, year), path)
    if beyond := sum(max(0, len(found) - challenge.BOXES_PER_IMAGE) for found in lines):
        log(f"predictions: boxes left out, after the fifth on their line: {beyond:,}")
    log(f"Scoring {truth.summary()}, with the class numbers of challenge={year}")
    first_five = [found.best(challenge.BOXES_PER_IMAGE) for found in lines]
    return Answers(truth, first_five, ranked=False)


def _missing_as_empty(lines: list[Detections | None], path: Path) -> list[Detections]:
    if missing := sum(found is None for found in lines):
        log(f"{path} has no line for {counted(missing, 'labelled image')}, whose boxes count as missed.")
    return [Detections.empty() if found is None else found for found in lines]
