"""The `evaluate` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import as_argument, output_folder, print_next_step, short_name
from roaddet.config.commands import EvaluateSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, write_json
from roaddet.data.loading import require_existing
from roaddet.engine.lifecycle.run_folder import METRICS, is_run
from roaddet.formats import combination
from roaddet.report.pages import ANALYSIS, REPORT
from roaddet.tasks.contract import task_of_predictions
from roaddet.tasks.loading import Weights, is_torch_file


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
    written = [METRICS, REPORT, ANALYSIS] if settings.report else [METRICS]
    if settings.fit_thresholds:
        written.append(combination.FILE_NAME)
    out = output_folder("evaluate", settings, written)
    require_existing(settings.truth, "truth")
    with out.writing() as staging:
        if settings.predictions:
            task = task_of_predictions(settings.predictions)
            scored = task.evaluate_file(settings.predictions, settings)
        else:
            models = Weights(settings)
            task = models.task
            scored = task.evaluate_weights(models, settings, staging, out.path)
        if settings.report:
            task.write_report(staging, _subject(settings), scored, weights=_torch_file(settings))
        write_json(staging / METRICS, scored.metrics)
    task.print_scores(scored.metrics)
    for note in scored.notes:
        log(note)
    fitted = out.path / combination.FILE_NAME if settings.fit_thresholds else None
    weights = fitted or as_argument(settings.weights) or "FILE"
    print_next_step(out.path, written, "predict", weights=weights, source="IMAGES", draw="true")
    return EvaluateResult(out.path, scored.metrics, fitted)


def _torch_file(settings: EvaluateSettings) -> Path | None:
    """Return the weights if they are one torch file, which a report can look inside."""
    files = as_tuple(settings.weights)
    return files[0] if len(files) == 1 and is_torch_file(files[0]) else None


def _subject(settings: EvaluateSettings) -> str:
    scored = " + ".join(map(short_name, as_tuple(settings.predictions or settings.weights)))
    keys = ("tta", "tile", "combine")
    options = [f"{key}={str(value).lower()}" for key in keys if (value := getattr(settings, key))]
    return f"{' '.join([scored, *options])} on {short_name(settings.truth)}"
