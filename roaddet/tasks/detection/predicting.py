"""A detector's predictor, and its share of `predict`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from roaddet.config.commands import PredictSettings, RunningSettings
from roaddet.core import challenge
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError, did_you_mean
from roaddet.core.labelled import Detections
from roaddet.data.images.media import Media
from roaddet.formats import detections_jsonl, submission
from roaddet.formats.combination import Combination
from roaddet.inference.predictor import Predictor
from roaddet.inference.runtimes.base import Runtime
from roaddet.inference.views import ViewOptions
from roaddet.report.drawing import draw_boxes
from roaddet.tasks.predicting import PredictOutput

_SUBMISSION = "submission.csv"


def build_predictor(
    runtimes: Sequence[Runtime], settings: RunningSettings, stored: Combination | None
) -> Predictor:
    default = ViewOptions(stored.tta, stored.tile) if stored else ViewOptions()
    view_options = ViewOptions(
        default.tta if settings.tta is None else settings.tta,
        default.tile if settings.tile is None else settings.tile,
    )
    if stored and view_options != default:
        options = f"tta={stored.tta} and tile={stored.tile}".lower()
        log(f"The thresholds in {settings.weights} were fitted with {options}.")
    classes = {name for runtime in runtimes for name in runtime.metadata.classes}
    if stored and (unknown := [name for name in stored.thresholds if name not in classes]):
        raise UserError(
            f"{settings.weights}: no model has the class {unknown[0]}.{did_you_mean(unknown[0], classes)}"
        )
    return Predictor(*runtimes, view_options=view_options, fitted=stored.thresholds if stored else None)


class DetectionOutput(PredictOutput[Detections]):
    nothing = Detections.empty()

    def __init__(self, predictor: Predictor, settings: PredictSettings, media: Media) -> None:
        super().__init__(predictor, settings, media)
        self._year = _submission_year(settings.challenge, predictor.classes, media)
        self.submission = _SUBMISSION if self._year else None

    def fields(self, found: Detections) -> dict[str, Any]:
        return detections_jsonl.detection_fields(found)

    def draw(self, pixels: np.ndarray, found: Detections) -> np.ndarray:
        return draw_boxes(pixels, found)

    def headline(self, total: int) -> str:
        return f"Found {counted(total, 'box', 'boxes')} in"

    def options(self) -> dict[str, Any]:
        predictor = self.predictor
        return asdict(predictor.view_options) | {"thresholds": predictor.thresholds(self.settings.threshold)}

    def submission_line(self, image: str, found: Detections) -> str:
        assert self._year
        return submission.format_line(image, found, self._year)

    def submission_notes(self, counts: Counter[str]) -> list[str]:
        if not (year := self._year):
            return []
        numbering = f"{_SUBMISSION} has the class numbers of challenge={year}."
        others = [f"{name} {n:,}" for name, n in counts.items() if name not in challenge.CLASSES[year]]
        left_out = f"Left out of {_SUBMISSION}, not classes of the {year} challenge: {', '.join(others)}"
        return [left_out, numbering] if others else [numbering]


def _submission_year(year: int | None, classes: Sequence[str], media: Media) -> int | None:
    """Return the challenge to write a submission for, or say why there is none."""
    year = year or challenge.infer_year(classes)
    problem: str | None
    if media.videos:
        problem = "a submission cannot name the frames of a video"
    elif set(classes).isdisjoint(challenge.CLASSES[year or 2018]):
        problem = "the model has none of the challenge's classes"
    elif year is None:
        problem = "the model's classes do not settle the class numbers; pass challenge=2018 or challenge=2020"
    else:
        problem = submission.naming_problem(media.images)
    if problem:
        log(f"No {_SUBMISSION}: {problem}.")
    return None if problem else year
