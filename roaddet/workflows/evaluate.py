"""The `evaluate` command."""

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
from roaddet.metrics.scoring import Metrics, score
from roaddet.report.tables import print_scores
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.load import load
from roaddet.workflows.output import output_folder, refuse_to_overwrite, sign_off
from roaddet.workflows.reading import read_and_tell, require_existing
from roaddet.workflows.run_folder import is_run
from roaddet.workflows.settings import EvaluateSettings


@dataclass(frozen=True)
class EvaluateResult:
    out: Path
    metrics: dict[str, Any]  # as in metrics.json


def evaluate(*arguments: str, **keywords: Any) -> EvaluateResult:
    """Score weights, or a file of predictions. Takes the keys of `roaddet evaluate`.

    >>> evaluate(weights="runs/d0/best.pt", truth="roads/val").metrics["AP50"]
    """
    settings = load_settings("evaluate", EvaluateSettings, to_overrides(arguments, keywords))
    if settings.out and is_run(settings.out):
        raise UserError(
            f"{settings.out} is a training run, whose metrics.json is its own. Pass another out=."
        )
    refuse_to_overwrite(settings, ["metrics.json"])
    require_existing(settings.truth, "truth")
    with output_folder("evaluate", settings.out) as folder:
        if settings.weights:
            metrics = _score_weights(settings, settings.weights)
        else:
            assert settings.predictions is not None
            metrics = _score_file(settings, settings.predictions)
        write_json(folder / "metrics.json", metrics)
    print_scores(metrics)
    if settings.weights and settings.threshold is None:
        say("F1 uses the stored thresholds. It is optimistic on the images that they were fitted on.")
    sign_off(
        folder, ["metrics.json"], "predict", weights=settings.weights or "FILE", source="IMAGES", draw="true"
    )
    return EvaluateResult(folder, metrics)


def _score_weights(settings: EvaluateSettings, weights: Path) -> Metrics:
    predictor = load(weights, settings.device)
    truth = read_and_tell(
        settings.truth, settings.classes, "truth", True, predictor.classes, settings.rename, parts=("val",)
    )
    if unknown := [name for name in truth.classes if name not in predictor.classes]:
        say(f"The model does not know {', '.join(unknown)}, so those boxes count as missed.")
    say(f"Scoring {truth.summary()}")
    with ProgressBar("Predicting", len(truth.records)) as bar:
        detections = predictor.predict_records(truth.records, bar.advance)
    year = settings.challenge or challenge.infer_year(truth.classes)
    return score(truth.records, detections, predictor.thresholds(settings.threshold), year)


def _score_file(settings: EvaluateSettings, path: Path) -> Metrics:
    kind = predictions.kind_of(path)
    truth = read_and_tell(
        settings.truth, settings.classes, "truth", False, rename=settings.rename, parts=("val",)
    )
    year = settings.challenge or challenge.infer_year(truth.classes)
    if kind == "submission":
        return _score_submission(settings, path, truth, year)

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
    return score(truth.records, detections, thresholds, year)


def _score_submission(settings: EvaluateSettings, path: Path, truth: Dataset, year: int | None) -> Metrics:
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
    metrics = score(truth.records, first_five, ranked=False)
    return metrics | {"F1_top5": metrics["F1"]}


def _missing_as_empty(lines: list[Detections | None], path: Path) -> list[Detections]:
    if missing := sum(found is None for found in lines):
        say(f"{path} has no line for {counted(missing, 'labelled image')}, whose boxes count as missed.")
    return [Detections.empty() if found is None else found for found in lines]
