"""The `Task` of classifiers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roaddet.core.errors import UserError
from roaddet.data.balance import inverse_frequencies
from roaddet.data.images.patches import are_patches
from roaddet.data.loading import load_classification_dataset
from roaddet.report.tables import print_classification_scores
from roaddet.tasks.classification import evaluation
from roaddet.tasks.contract import Evaluation, Task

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


class ClassificationTask(Task):
    def read(
        self,
        paths: Path | tuple[Path, ...],
        classes: tuple[str, ...] | None,
        key: str,
        default: tuple[str, ...] | None,
        rename: tuple[tuple[str, str], ...],
        splits: tuple[str, ...],
    ) -> Dataset:
        dataset = load_classification_dataset(paths, classes, key, True, default, rename, splits)
        fewest_classes = 2 if are_patches(dataset) else 1  # boxes gain the class of undamaged road
        if key == "data.train" and len(dataset.classes) < fewest_classes:
            raise UserError(
                f"{key}={dataset.source} has only the class {', '.join(dataset.classes) or 'undamaged'}. "
                "A classifier needs a folder of images for each of two classes or more."
            )
        return dataset

    def prepare_splits(self, train: Dataset, val: Dataset, settings: DataSettings) -> tuple[Dataset, Dataset]:
        from roaddet.tasks.classification.patches import cut_patches

        return cut_patches(train, val, settings)

    def build_metadata(self, settings: TrainSettings, train: Dataset, mean: Any, std: Any) -> ModelMetadata:
        from roaddet.models.classification.classifier import classifier_metadata

        model = settings.model
        return classifier_metadata(str(model.network), train.classes, model.image_size, model.segmentation)

    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable:
        import torch

        from roaddet.models.classification.classifier import Classifier
        from roaddet.models.pretrained import load_pretrained_classifier

        classifier = Classifier(metadata, settings.drop_path, settings.model.label_smoothing)
        classifier.check_input_size()
        load_pretrained_classifier(classifier, pretrained)
        if settings.data.balance == "weights":
            classifier.class_weights = torch.from_numpy(inverse_frequencies(records)).float()
        return classifier

    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform:
        from roaddet.augment.patches import PatchAugmentation, directional_classes, evidently_lack_direction

        augment, classes = settings.augment, metadata.classes
        turns = (
            evidently_lack_direction(classes) if augment.quarter_turns == "auto" else augment.quarter_turns
        )
        if turns and (directional := directional_classes(classes)):
            raise UserError(f"augment.quarter_turns=true would turn {directional[0]}, which has a direction.")
        return PatchAugmentation(
            metadata.image_size, policy, augment.flip, turns, settings.scale_range, augment.lighting
        )

    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Any]:
        from roaddet.inference.class_predictor import ClassPredictor

        return ClassPredictor(runtime).predict_records(records, on_image)

    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics:
        return evaluation.score_patches(val, predictions, model.metadata.classes)

    def evaluate_weights(
        self, predictor: Any, settings: EvaluateSettings, staging: Path, out: Path
    ) -> Evaluation:
        return evaluation.evaluate_weights(predictor, settings)

    def evaluate_file(self, path: Path, settings: EvaluateSettings) -> Evaluation:
        return evaluation.evaluate_file(path, settings)

    def print_scores(self, metrics: Metrics) -> None:
        print_classification_scores(metrics)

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
        from roaddet.report.classification import write_classification_report

        write_classification_report(
            folder, subject, notes, metrics, records, np.stack(predictions), history, _grad_cam(weights)
        )

    def predictor(
        self, runtimes: Sequence[Runtime], settings: RunningSettings, combination: Combination | None
    ) -> Streaming[Any]:
        from roaddet.tasks.classification.predicting import build_predictor

        return build_predictor(runtimes, settings)

    def output(self, predictor: Any, settings: PredictSettings, media: Media) -> PredictOutput[Any]:
        from roaddet.tasks.classification.predicting import ClassificationOutput

        return ClassificationOutput(settings)

    def parity(self) -> Parity:
        from roaddet.tasks.classification.parity import ClassificationParity

        return ClassificationParity()


def _grad_cam(weights: Path | None) -> Callable[[Record], Any]:
    """Return the function that explains a patch. It gives None unless `weights` hold one torch network."""
    if weights is None:
        return lambda _: None
    from roaddet.inference.class_predictor import classifier_input
    from roaddet.inference.grad_cam import explain
    from roaddet.models.classification.classifier import Classifier
    from roaddet.models.weights import load_model

    model = load_model(weights)
    if not isinstance(model, Classifier):
        return lambda _: None
    return lambda patch: explain(model, classifier_input(patch, model.metadata))
