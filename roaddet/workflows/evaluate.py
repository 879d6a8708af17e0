"""The `evaluate` command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.core import challenge
from roaddet.core.console import counted, say
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.labelled import Detections
from roaddet.core.progress import ProgressBar
from roaddet.data import predictions
from roaddet.data.dataset import Dataset
from roaddet.formats import combination
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import Metrics, score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.report.pages import ANALYSIS, REPORT
from roaddet.report.tables import print_scores
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.load import load_with, weights_files
from roaddet.workflows.output import as_argument, output_folder, refuse_to_overwrite, short_name, sign_off
from roaddet.workflows.reading import read_and_tell, require_boxes, require_existing
from roaddet.workflows.run_folder import is_run
from roaddet.workflows.settings import EvaluateSettings, as_tuple

_METRICS, _COMBINATION = "metrics.json", "combination.json"


@dataclass(frozen=True)
class EvaluateResult:
    out: Path
    metrics: dict[str, Any]  # as in metrics.json
    combination: Path | None = None  # with `fit_thresholds`; valid as `weights`


@dataclass(frozen=True)
class _Answers:
    """What is to be scored."""

    truth: Dataset
    detections: Sequence[Detections]
    thresholds: Mapping[str, float] | None = None
    year: int | None = None
    ranked: bool = True  # a submission is not
    notes: Sequence[str] = ()


def evaluate(*arguments: str, **keywords: Any) -> EvaluateResult:
    """Score weights, or a file of predictions. Takes the keys of `roaddet evaluate`.

    >>> evaluate(weights="runs/d0/best.pt", truth="roads/val").metrics["AP50"]
    """
    settings = load_settings("evaluate", EvaluateSettings, to_overrides(arguments, keywords))
    if settings.out and is_run(settings.out):
        raise UserError(
            f"{settings.out} is a training run, whose metrics.json is its own. Pass another out=."
        )
    written = [_METRICS, *[REPORT, ANALYSIS] * settings.report, *[_COMBINATION] * settings.fit_thresholds]
    refuse_to_overwrite(settings, written)
    require_existing(settings.truth, "truth")
    with output_folder("evaluate", settings.out) as folder:
        if settings.predictions:
            answers = _answers_in_file(settings, settings.predictions)
        else:
            answers = _answers_of_weights(settings, folder)
        records = answers.truth.records
        metrics = score(records, answers.detections, answers.thresholds, answers.year, answers.ranked)
        if not answers.ranked:
            metrics["F1_top5"] = metrics["F1"]
        if settings.report:
            _write_report(folder, settings, answers, metrics)
        elif (folder / ANALYSIS).exists() and settings.overwrite:
            for name in (REPORT, ANALYSIS):  # they would pass for this result's
                (folder / name).unlink(missing_ok=True)
        write_json(folder / _METRICS, metrics)
    print_scores(metrics)
    for note in answers.notes:
        say(note)
    fitted = folder / _COMBINATION if settings.fit_thresholds else None
    weights = fitted or as_argument(settings.weights) or "FILE"
    sign_off(folder, written, "predict", weights=weights, source="IMAGES", draw="true")
    return EvaluateResult(folder, metrics, fitted)


def _write_report(folder: Path, settings: EvaluateSettings, answers: _Answers, metrics: Metrics) -> None:
    from roaddet.metrics.analysis import analyse  # scipy is slow to load
    from roaddet.report.detection import write_detection_report

    scored = " + ".join(map(short_name, as_tuple(settings.predictions or settings.weights)))
    options = [f"{key}={str(value).lower()}" for key in ("tta", "tile") if (value := getattr(settings, key))]
    subject = f"{' '.join([scored, *options])} on {short_name(settings.truth)}"
    analysis = analyse(answers.truth.records, answers.detections, answers.thresholds, answers.ranked)
    write_detection_report(folder, subject, answers.notes, metrics, analysis)


def _answers_of_weights(settings: EvaluateSettings, folder: Path) -> _Answers:
    files, stored = weights_files(settings)
    predictor = load_with(settings)
    truth = read_and_tell(
        settings.truth, settings.classes, "truth", True, predictor.classes, settings.rename, parts=("val",)
    )
    if unknown := [name for name in truth.classes if name not in predictor.classes]:
        say(f"The model does not know {', '.join(unknown)}, so those boxes count as missed.")
    if settings.fit_thresholds:
        require_boxes(truth, "truth")
    say(f"Scoring {truth.summary()}")
    with ProgressBar("Predicting", len(truth.records)) as bar:
        detections = predictor.predict_records(truth.records, bar.advance)
    thresholds = dict(predictor.thresholds(settings.threshold))
    notes = ["F1 uses the stored thresholds. It is optimistic on the images that they were fitted on."]
    if settings.fit_thresholds:
        fitted = fit_thresholds(match_all(truth.records, [d.with_classes(truth.classes) for d in detections]))
        # A class that these images lack keeps its threshold.
        thresholds |= {name: fitted[name] for name in truth.box_counts()}
        viewing = predictor.viewing
        combination.write(folder / _COMBINATION, files, viewing.tta, viewing.tile, thresholds)
        notes = ["F1 is optimistic here: the thresholds were fitted on these same images."]
    elif settings.threshold:
        notes = []
    elif not predictor.is_plain and not stored:
        notes = ["F1 uses each model's own thresholds. fit_thresholds=true fits them for this combination."]
    year = settings.challenge or challenge.infer_year(truth.classes)
    return _Answers(truth, detections, thresholds, year, notes=notes)


def _answers_in_file(settings: EvaluateSettings, path: Path) -> _Answers:
    kind = predictions.kind_of(path)
    truth = read_and_tell(
        settings.truth, settings.classes, "truth", False, rename=settings.rename, parts=("val",)
    )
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
            say(f"Never predicted, so all missed: {', '.join(never)}. classes=[...] leaves classes out.")
        truth = truth.with_classes([*truth.classes, *sorted(predicted.difference(truth.classes))])
        year = settings.challenge or challenge.infer_year(truth.classes)
    elif others := sorted(predicted.difference(truth.classes)):
        say(f"predictions: boxes left out, not among the classes: {', '.join(others)}")
    say(f"Scoring {truth.summary()}")
    thresholds = dict.fromkeys(truth.classes, settings.threshold) if settings.threshold else None
    return _Answers(truth, detections, thresholds, year)


def _answers_in_submission(
    settings: EvaluateSettings, path: Path, truth: Dataset, year: int | None
) -> _Answers:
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
        say(f"truth: boxes left out, not classes of the {year} challenge: {', '.join(others)}")
    truth = truth.with_classes(classes)
    lines = _missing_as_empty(predictions.read_submission(path, truth, year), path)
    if beyond := sum(max(0, len(found) - challenge.BOXES_PER_IMAGE) for found in lines):
        say(f"predictions: boxes left out, after the fifth on their line: {beyond:,}")
    say(f"Scoring {truth.summary()}, with the class numbers of challenge={year}")
    first_five = [found.best(challenge.BOXES_PER_IMAGE) for found in lines]
    return _Answers(truth, first_five, ranked=False)


def _missing_as_empty(lines: list[Detections | None], path: Path) -> list[Detections]:
    if missing := sum(found is None for found in lines):
        say(f"{path} has no line for {counted(missing, 'labelled image')}, whose boxes count as missed.")
    return [Detections.empty() if found is None else found for found in lines]
