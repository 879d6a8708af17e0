"""The `Task` of detectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roaddet.config.trainer import resolved
from roaddet.core import challenge
from roaddet.core.errors import UserError
from roaddet.core.framing import Framing
from roaddet.engine.task import Evaluation, History, Transform
from roaddet.inference.predictor import Predictor
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.report.tables import print_detection_scores
from roaddet.tasks.contract import Task
from roaddet.tasks.detection import evaluation
from roaddet.tasks.detection.parity import DetectionParity
from roaddet.tasks.detection.predicting import DetectionOutput, build_predictor

if TYPE_CHECKING:
    from roaddet.augment.policy import Policy
    from roaddet.config.train import DataSettings, TrainSettings
    from roaddet.core.labelled import Record
    from roaddet.core.metadata import ModelMetadata
    from roaddet.data.dataset import Dataset
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.metrics.scoring import Metrics
    from roaddet.models.contract import Model, Trainable


class DetectionTask(Task):
    evaluate_weights = staticmethod(evaluation.evaluate_weights)
    evaluate_file = staticmethod(evaluation.evaluate_file)
    print_scores = staticmethod(print_detection_scores)
    predictor = staticmethod(build_predictor)
    output = DetectionOutput
    parity = DetectionParity()
    chosen_on_validation = "the epoch and the thresholds"

    def prepare_splits(self, train: Dataset, val: Dataset, settings: DataSettings) -> tuple[Dataset, Dataset]:
        if settings.quality:
            from roaddet.tasks.detection.quality import with_quality_control

            train = with_quality_control(train)
        if not train.box_counts():
            raise UserError("No box is left to train on. Raise data.fraction, or check data.val.")
        return train, val

    def fit_framing(self, settings: TrainSettings, train: Dataset) -> Framing:
        from roaddet.tasks.detection.framing import fit_framing

        return fit_framing(settings.model, train.records)

    def build_metadata(
        self, settings: TrainSettings, train: Dataset, framing: Framing, mean: Any, std: Any
    ) -> ModelMetadata:
        from roaddet.tasks.detection.metadata import build_metadata

        return build_metadata(settings, train, framing, mean, std)

    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable:
        from roaddet.models.factory import build_detector
        from roaddet.models.pretrained import load_pretrained

        detector = build_detector(metadata, settings.model.loss, resolved(settings.model.drop_path))
        load_pretrained(detector, pretrained)
        return detector

    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform:
        from roaddet.augment.pipeline import Augmentation

        augment, framing, scale = settings.augment, Framing.of(metadata), resolved(settings.augment.scale)
        return Augmentation(
            framing, metadata.padding_colour, policy, augment.flip, scale, augment.lighting, augment.mosaic
        )

    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Any]:
        return Predictor(runtime).predict_records(records, on_image)

    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics:
        thresholds = fit_thresholds(match_all(val, predictions))
        model.metadata = model.metadata.model_copy(update={"thresholds": thresholds})
        return score(val, predictions, thresholds, year or challenge.infer_year(model.metadata.classes))

    def write_report(
        self,
        folder: Path,
        subject: str,
        scored: Evaluation,
        history: History = (),
        weights: Path | None = None,
    ) -> None:
        from roaddet.metrics.analysis import analyse
        from roaddet.report.detection import write_detection_report

        metrics = scored.metrics
        is_ranked = metrics["AP"] is not None or not metrics["truths"]
        analysis = analyse(scored.records, scored.predictions, metrics.get("thresholds"), is_ranked)
        write_detection_report(folder, subject, scored.notes, metrics, analysis, history)
