"""A classifier's predictor, and its share of `predict`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from roaddet.config.commands import RunningSettings
from roaddet.core.errors import UserError
from roaddet.core.labelled import Classification, Detections
from roaddet.formats import detections_jsonl
from roaddet.formats.combination import Combination
from roaddet.inference.class_predictor import ClassPredictor
from roaddet.inference.runtimes.base import Runtime
from roaddet.models.families import family_of
from roaddet.report.drawing import draw_boxes
from roaddet.tasks.predicting import PredictOutput


def build_predictor(
    runtimes: Sequence[Runtime], settings: RunningSettings, stored: Combination | None
) -> ClassPredictor:
    mirrors = bool(settings.tta)
    votes: list[Any] = [runtime for runtime in runtimes if family_of(runtime.metadata).combines_members]
    if not votes:
        if settings.combine and len(runtimes) == 1:
            raise UserError("combine= applies to several classifiers, as in weights=[A,B].")
        return ClassPredictor(*runtimes, rule=settings.combine or "average", mirrors=mirrors)
    if len(runtimes) > 1:
        raise UserError("A vote is a combination already. List its members instead.")
    vote, voters = votes[0].metadata, votes[0].voters
    rule = settings.combine or vote.rule
    return ClassPredictor(*voters, classes=vote.classes, rule=rule, stacker=vote.stacker, mirrors=mirrors)


class ClassificationOutput(PredictOutput[Classification]):
    nothing = Classification((), np.zeros(0))

    def fields(self, found: Classification) -> dict[str, Any]:
        return detections_jsonl.classification_fields(found)

    def draw(self, pixels: np.ndarray, found: Classification) -> np.ndarray:
        """Draw a frame around the whole image, with the class and its probability."""
        frame = np.array([[0, 0, pixels.shape[1] - 1, pixels.shape[0] - 1]])
        labels, scores = np.array([found.probabilities.argmax()]), np.array([found.score])
        return draw_boxes(pixels, Detections(frame, labels, found.classes, scores))

    def headline(self, total: int) -> str:
        return "Classified"

    def options(self) -> dict[str, Any]:
        return {"tta": bool(self.settings.tta), "combine": self.settings.combine}
