"""The `evaluate` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from roaddet.commands import answers as sources
from roaddet.commands.answers import COMBINATION, Answers
from roaddet.commands.load import load_with
from roaddet.commands.output import as_argument, output_folder, print_next_step, short_name
from roaddet.config.commands import EvaluateSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, read_text, write_json
from roaddet.core.task_table import spec_of_metrics
from roaddet.data.loading import require_existing
from roaddet.data.predictions import kind_of
from roaddet.engine.run_folder import METRICS, is_run
from roaddet.formats.detections_jsonl import is_from_a_classifier
from roaddet.report.pages import ANALYSIS, REPORT
from roaddet.report.tables import print_scores
from roaddet.tasks.contract import find_task


@dataclass(frozen=True)
class EvaluateResult:
    out: Path
    metrics: dict[str, Any]  # as in metrics.json
    combination: Path | None = None  # with `fit_thresholds`; valid as `weights`


def evaluate(*arguments: str, **keywords: Any) -> EvaluateResult:
    """Score weights, or a file of predictions. Takes the keys of `roaddet evaluate`.

    >>> evaluate(weights="runs/d0/best.pt", truth="roads/val").metrics["AP50"]
    """
    settings = load_settings("evaluate", EvaluateSettings, to_overrides(arguments, keywords))
    if settings.out and is_run(settings.out):
        raise UserError(
            f"{settings.out} is a training run, whose metrics.json is its own. Pass another out=."
        )
    written = [METRICS, *[REPORT, ANALYSIS] * settings.report, *[COMBINATION] * settings.fit_thresholds]
    out = output_folder("evaluate", settings, written)
    require_existing(settings.truth, "truth")
    with out.writing() as staging:
        answers, model = _answers(settings, staging, out.path)
        metrics = answers.metrics()
        if settings.report:
            records = answers.truth.records
            find_task(spec_of_metrics(metrics).name).write_report(
                staging, _subject(settings), answers.notes, metrics, records, answers.found, (), model
            )
        write_json(staging / METRICS, metrics)
    print_scores(metrics)
    for note in answers.notes:
        log(note)
    fitted = out.path / COMBINATION if settings.fit_thresholds else None
    weights = fitted or as_argument(settings.weights) or "FILE"
    print_next_step(out.path, written, "predict", weights=weights, source="IMAGES", draw="true")
    return EvaluateResult(out.path, metrics, fitted)


def _answers(settings: EvaluateSettings, staging: Path, out: Path) -> tuple[Answers, Any]:
    """With the torch model that can explain them, if they are one classifier's."""
    if path := settings.predictions:
        has_classes = kind_of(path) == "detections" and is_from_a_classifier(read_text(path))
        return (sources.classes_in_file if has_classes else sources.detections_in_file)(settings, path), None
    predictor = cast(Any, load_with(settings))
    if predictor.metadata.task == "detection":
        return sources.answers_of_detector(predictor, settings, staging, out), None
    answers, files = sources.answers_of_classifier(predictor, settings), as_tuple(settings.weights)
    if not settings.report or len(files) > 1 or files[0].suffix.lower() in (".onnx", ".xml"):
        return answers, None
    return answers, files[0]


def _subject(settings: EvaluateSettings) -> str:
    scored = " + ".join(map(short_name, as_tuple(settings.predictions or settings.weights)))
    keys = ("tta", "tile", "combine")
    options = [f"{key}={str(value).lower()}" for key in keys if (value := getattr(settings, key))]
    return f"{' '.join([scored, *options])} on {short_name(settings.truth)}"
