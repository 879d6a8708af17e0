"""The `predict` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.output import as_argument, output_folder, print_next_step
from roaddet.config.commands import PredictSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, growing_file, write_json
from roaddet.data.images.media import find_media
from roaddet.formats.detections_jsonl import ORIGIN_FILE
from roaddet.report.drawings_folder import DRAWINGS, drawing_names
from roaddet.tasks.loading import Weights
from roaddet.tasks.predicting import PredictJob

_DETECTIONS, _UNFINISHED = "detections.jsonl", "detections-unfinished.jsonl"


@dataclass(frozen=True)
class PredictResult:
    out: Path
    detections_file: Path
    submission_file: Path | None
    unreadable: list[str]  # images that have a line without boxes, and videos that were not read to the end


def predict(*arguments: str, **keywords: Any) -> PredictResult:
    """Write the detections in images or videos. Takes the keys of `roaddet predict`.

    >>> predict(weights="runs/d0/best.pt", source="roads/test").submission_file
    """
    settings = load_settings("predict", PredictSettings, to_overrides(arguments, keywords))
    out = output_folder("predict", settings, [_DETECTIONS, _UNFINISHED, ORIGIN_FILE])
    media = find_media(as_tuple(settings.source))
    if settings.fps and not media.videos:
        raise UserError("fps= applies to videos, and source= gives only images. Leave it out.")
    models = Weights(settings)
    predictor = models.predictor_for_command(None if media.videos else len(media.images))
    predictor.stream([], settings.threshold)  # which refuses a threshold that does not apply
    output = models.task.output(predictor, settings, media)
    submission = [output.submission] if output.submission else []

    drawings = drawing_names(media) if settings.draw else {}
    out.protect(media.root / name for name in (*media.images, *media.videos))
    out.check([*drawings.values(), *submission])
    with out.writing() as staging:
        folder, staged = out.path, {name: staging / file for name, file in drawings.items()}
        job = PredictJob(settings, predictor, output, media, staged)
        write_json(staging / ORIGIN_FILE, job.origin())
        out.reserve([_UNFINISHED])
        if not (folder / ORIGIN_FILE).exists():  # it says where unfinished lines belong
            out.reserve([ORIGIN_FILE])
            write_json(folder / ORIGIN_FILE, job.origin())
        with growing_file(staging / _DETECTIONS, folder / _UNFINISHED) as lines:
            job.write(lines, staging)

    job.summarise()
    written = [_DETECTIONS, *submission, ORIGIN_FILE, *([f"{DRAWINGS}/"] if settings.draw else [])]
    detections, source = folder / _DETECTIONS, as_argument(settings.source)
    if not media.videos:
        classes = f"[{','.join(predictor.classes)}]"
        print_next_step(folder, written, "evaluate", predictions=detections, truth="LABELS", classes=classes)
    elif models.task.spec.finds_boxes:
        weights = as_argument(settings.weights)
        print_next_step(folder, written, "survey", weights=weights, source=source, gps="TRACK")
    else:  # only stills can be labelled and scored
        print_next_step(folder, written, "convert", source=source, format="frames")
    return PredictResult(folder, detections, folder / submission[0] if submission else None, job.unreadable)
