"""Scoring a detector's weights, or a file of boxes."""

from pathlib import Path

from roaddet.config.commands import EvaluateSettings
from roaddet.core import challenge
from roaddet.core.allocator import paused_gc
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.core.progress import ProgressBar
from roaddet.data import predictions
from roaddet.data.dataset import Dataset
from roaddet.data.loading import load_dataset
from roaddet.data.splits.named import FOR_SCORING
from roaddet.engine.task import Evaluation
from roaddet.formats import combination
from roaddet.inference.predictor import Predictor
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.tasks.loading import Weights


def _read_truth(
    settings: EvaluateSettings, need_images: bool, default: tuple[str, ...] | None = None
) -> Dataset:
    truth = load_dataset(
        settings.truth, settings.classes, "truth", need_images, default, settings.rename, FOR_SCORING
    )
    if not truth.box_counts():
        raise UserError(
            f"truth={settings.truth} has no box in its {counted(len(truth.records), 'image')}, so there is "
            "nothing to score. If they are unlabelled, `roaddet predict` shows what a model finds in them."
        )
    return truth


def evaluate_weights(weights: Weights, settings: EvaluateSettings, staging: Path, out: Path) -> Evaluation:
    truth = _read_truth(settings, need_images=True, default=weights.classes)
    if unknown := [name for name in truth.classes if name not in weights.classes]:
        log(f"The model does not know {', '.join(unknown)}, so those boxes count as missed.")
    log(f"Scoring {truth.summary()}")
    predictor: Predictor = weights.predictor_for_command(len(truth.records))
    with ProgressBar("Predicting", len(truth.records)) as bar:
        detections = predictor.predict_records(truth.records, bar.advance)
    thresholds = dict(predictor.thresholds(settings.threshold))
    notes = ["F1 uses the stored thresholds. It is optimistic on the images that they were fitted on."]
    if settings.fit_thresholds:
        fitted = fit_thresholds(match_all(truth.records, [d.with_classes(truth.classes) for d in detections]))
        # A class that these images lack keeps its threshold.
        thresholds |= {name: fitted[name] for name in truth.box_counts() if name in thresholds}
        views, file = predictor.view_options, staging / combination.FILE_NAME
        combination.write(file, out, weights.files, views.tta, views.tile, thresholds)
        notes = ["F1 is optimistic here: the thresholds were fitted on these same images."]
    elif settings.threshold:
        notes = []
    elif not predictor.is_plain and not weights.combination:
        notes = ["F1 uses each model's own thresholds. fit_thresholds=true fits them for this combination."]
    year = settings.challenge or challenge.infer_year(truth.classes)
    return Evaluation(truth.records, detections, score(truth.records, detections, thresholds, year), notes)


@paused_gc()
def evaluate_file(path: Path, settings: EvaluateSettings) -> Evaluation:
    kind = predictions.kind_of(path)
    truth = _read_truth(settings, need_images=False)
    if kind == "submission":
        return _evaluate_submission(settings, path, truth)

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
    elif others := sorted(predicted.difference(truth.classes)):
        log(f"predictions: boxes left out, not among the classes: {', '.join(others)}")
    log(f"Scoring {truth.summary()}")
    thresholds = dict.fromkeys(truth.classes, settings.threshold) if settings.threshold else None
    year = settings.challenge or challenge.infer_year(truth.classes)
    return Evaluation(truth.records, detections, score(truth.records, detections, thresholds, year))


def _evaluate_submission(settings: EvaluateSettings, path: Path, truth: Dataset) -> Evaluation:
    if settings.threshold is not None:
        raise UserError("A submission has no scores, so threshold= does not apply.")
    year = challenge.infer_year(truth.classes)
    if year == 2018 and any(challenge.is_named_as_since_2020(record.name) for record in truth.records):
        year = None  # the later data sets hold the same eight labels
    year = settings.challenge or year
    if year is None:
        raise UserError(
            f"A submission's class numbers depend on the year, and the classes {', '.join(truth.classes)} "
            "do not settle it. Pass challenge=2018 or challenge=2020."
        )
    classes = [name for name in challenge.CLASSES[year] if not settings.classes or name in settings.classes]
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
    metrics = score(truth.records, first_five, ranked=False)
    return Evaluation(truth.records, first_five, metrics | {"F1_top5": metrics["F1"]})


def _missing_as_empty(lines: list[Detections | None], path: Path) -> list[Detections]:
    if missing := sum(found is None for found in lines):
        log(f"{path} has no line for {counted(missing, 'labelled image')}, whose boxes count as missed.")
    return [Detections.empty() if found is None else found for found in lines]
