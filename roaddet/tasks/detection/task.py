"""The `Task` of detectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roaddet.core import challenge
from roaddet.core.errors import UserError
from roaddet.metrics.matching import match_all
from roaddet.metrics.scoring import score
from roaddet.metrics.thresholds import fit_thresholds
from roaddet.report.tables import print_detection_scores
from roaddet.tasks.contract import Evaluation, Task
from roaddet.tasks.detection import evaluation

if TYPE_CHECKING:
    from roaddet.augment.policy import Policy
    from roaddet.config.commands import EvaluateSettings, PredictSettings, RunningSettings
    from roaddet.config.train import DataSettings, TrainSettings
    from roaddet.core.labelled import Record
    from roaddet.core.metadata import ModelMetadata
    from roaddet.data.dataset import Dataset
    from roaddet.data.images.media import Media
    from roaddet.engine.task import Transform
    from roaddet.formats.combination import Combination
    from roaddet.inference.parity import Parity
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.inference.streaming import Streaming
    from roaddet.metrics.scoring import Metrics
    from roaddet.models.contract import Model, Trainable
    from roaddet.tasks.predicting import PredictOutput


class DetectionTask(Task):
    chosen_on_validation = "the epoch and the thresholds"

    def prepare_splits(self, train: Dataset, val: Dataset, settings: DataSettings) -> tuple[Dataset, Dataset]:
        if settings.quality:
            from roaddet.tasks.detection.quality import with_quality_control

            train = with_quality_control(train)
        if not train.box_counts():
            raise UserError("No box is left to train on. Raise data.fraction, or check data.val.")
        return train, val

    def build_metadata(self, settings: TrainSettings, train: Dataset, mean: Any, std: Any) -> ModelMetadata:
        from roaddet.tasks.detection.metadata import build_metadata

        return build_metadata(settings, train, mean, std)

    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable:
        from roaddet.models.factory import build_detector
        from roaddet.models.pretrained import load_pretrained

        detector = build_detector(metadata, settings.model.loss, settings.drop_path)
        load_pretrained(detector, pretrained)
        return detector

    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform:
        from roaddet.augment.pipeline import Augmentation

        augment, size, scale = settings.augment, metadata.image_size, settings.scale_range
        return Augmentation(
            size, metadata.padding_colour, policy, augment.flip, scale, augment.lighting, augment.mosaic
        )

    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Any]:
        from roaddet.inference.predictor import Predictor

        return Predictor(runtime).predict_records(records, on_image)

    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics:
        thresholds = fit_thresholds(match_all(val, predictions))
        model.metadata = model.metadata.model_copy(update={"thresholds": thresholds})
        return score(val, predictions, thresholds, year or challenge.infer_year(model.metadata.classes))

    def evaluate_weights(
        self, predictor: Any, settings: EvaluateSettings, staging: Path, out: Path
    ) -> Evaluation:
        return evaluation.evaluate_weights(predictor, settings, staging, out)

    def evaluate_file(self, path: Path, settings: EvaluateSettings) -> Evaluation:
        return evaluation.evaluate_file(path, settings)

    def print_scores(self, metrics: Metrics) -> None:
        print_detection_scores(metrics)

    def write_report(
        self,
        folder: Path,
        subject: str,
        notes: Sequence[str],
        metrics: Metrics,
        records: Sequence[Record],
        predictions: Sequence[Any],
        history: Sequence[dict[str, float]] = (),
        weights: Path | None = None,
    ) -> None:
        from roaddet.metrics.analysis import analyse
        from roaddet.report.detection import write_detection_report

        is_ranked = metrics["AP"] is not None or not metrics["truths"]
        analysis = analyse(records, predictions, metrics.get("thresholds"), is_ranked)
        write_detection_report(folder, subject, notes, metrics, analysis, history)

    def predictor(
        self, runtimes: Sequence[Runtime], settings: RunningSettings, combination: Combination | None
    ) -> Streaming[Any]:
        from roaddet.tasks.detection.predicting import build_predictor

        return build_predictor(runtimes, settings, combination)

    def output(self, predictor: Any, settings: PredictSettings, media: Media) -> PredictOutput[Any]:
        from roaddet.tasks.detection.predicting import DetectionOutput

        return DetectionOutput(predictor, settings, media)

    def parity(self) -> Parity:
        from roaddet.tasks.detection.parity import DetectionParity

        return DetectionParity()
