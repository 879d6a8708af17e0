"""The `train` command."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.core.console import say
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.files import read_json, write_json
from roaddet.report.tables import print_scores
from roaddet.workflows import run_folder
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.output import output_folder, sign_off
from roaddet.workflows.overrides import key_of
from roaddet.workflows.settings import PRETRAINED_SOURCES, TrainSettings
from roaddet.workflows.training_data import load_training_data


@dataclass(frozen=True)
class TrainResult:
    out: Path
    weights: Path  # best.pt
    metrics: dict[str, Any]  # of those weights on the validation set, as in metrics.json


def train(*arguments: str, **keywords: Any) -> TrainResult:
    """Train a detector. Takes the keys of `roaddet train`, as "key=value" strings or as keywords.

    >>> train(model="d0", data={"train": "roads/train"}, trainer={"minutes": 15})
    """
    started = time.monotonic()
    overrides = to_overrides(arguments, keywords)
    settings = load_settings("train", TrainSettings, overrides)
    if settings.resume:
        settings = run_folder.settings_to_resume(settings, [key_of(override) for override in overrides])
    return train_with(settings, started)


def train_with(settings: TrainSettings, started: float) -> TrainResult:
    """`trainer.minutes` counts from `started`, a value of `time.monotonic`."""
    if not settings.resume:
        _check_paths(settings)
    with output_folder("train", settings.out) as folder, run_folder.claim(folder, settings) as run:
        metrics_file = folder / run_folder.METRICS
        if run.is_continued and metrics_file.exists():
            say(f"The run in {folder} is finished already. To train it anew, pass overwrite=true.")
        else:
            train_set, val_set = load_training_data(settings.data, folder)
            # Only now, so that mistakes in keys and labels do not wait for torch to load.
            from roaddet.workflows.training_run import run_training

            write_json(metrics_file, run_training(settings, train_set, val_set, run, started))
        result = TrainResult(folder, folder / "best.pt", read_json(metrics_file))

    say(f"\nbest.pt is from epoch {result.metrics['epoch']:g}. On the validation images:")
    print_scores(result.metrics)
    say("F1 is optimistic here: the thresholds were fitted on these same images.")
    written = [path.name for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    demo_images = folder / run_folder.DEMO_DATA / "test" / "images"
    source = demo_images if demo_images.exists() else "IMAGES"
    sign_off(folder, written, "predict", weights=result.weights, source=source, draw="true")
    return result


def _check_paths(settings: TrainSettings) -> None:
    """The commonest mistakes, caught before anything slow."""
    for key, path in (("data.train", settings.data.train), ("data.val", settings.data.val)):
        if path and not path.exists():
            raise UserError(f"{key}={path} does not exist.")
    if (file := settings.model.pretrained_file) and not file.is_file():
        raise UserError(
            f"model.pretrained={file} is not a file, nor one of {', '.join(PRETRAINED_SOURCES)}."
            f"{did_you_mean(file.name, PRETRAINED_SOURCES)}"
        )
