"""The `Task` of classifiers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roaddet.config.trainer import resolved
from roaddet.core.errors import UserError
from roaddet.data.balance import inverse_frequencies
from roaddet.data.images.patches import are_patches
from roaddet.data.loading import load_classification_dataset
from roaddet.engine.task import Evaluation, History, Transform
from roaddet.inference.class_predictor import ClassPredictor, classifier_input
from roaddet.report.tables import print_classification_scores
from roaddet.tasks.classification import evaluation
from roaddet.tasks.classification.parity import ClassificationParity
from roaddet.tasks.classification.patches import cut_patches
from roaddet.tasks.classification.predicting import ClassificationOutput, build_predictor
from roaddet.tasks.contract import Task

if TYPE_CHECKING:
    from roaddet.augment.policy import Policy
    from roaddet.config.train import TrainSettings
    from roaddet.core.framing import Framing
    from roaddet.core.labelled import Record
    from roaddet.core.metadata import ModelMetadata
    from roaddet.data.dataset import Dataset
    from roaddet.inference.runtimes.base import Runtime
    from roaddet.metrics.scoring import Metrics
    from roaddet.models.contract import Model, Trainable
    from roaddet.report.classification import Explainer


class ClassificationTask(Task):
    read = staticmethod(load_classification_dataset)
    prepare_splits = staticmethod(cut_patches)
    evaluate_weights = staticmethod(evaluation.evaluate_weights)
    evaluate_file = staticmethod(evaluation.evaluate_file)
    print_scores = staticmethod(print_classification_scores)
    predictor = staticmethod(build_predictor)
    output = ClassificationOutput
    parity = ClassificationParity()

    def check_classes(self, train: Dataset) -> None:
        fewest_classes = 2 if are_patches(train) else 1  # boxes gain the class of undamaged road
        if len(train.classes) < fewest_classes:
            raise UserError(
                f"data.train={train.source} has only the class {', '.join(train.classes) or 'undamaged'}. "
                "A classifier needs a folder of images for each of two classes or more."
            )

    def build_metadata(
        self, settings: TrainSettings, train: Dataset, framing: Framing, mean: Any, std: Any
    ) -> ModelMetadata:
        from roaddet.models.classification.classifier import classifier_metadata

        model = settings.model
        return classifier_metadata(str(model.network), train.classes, framing.image_size, model.segmentation)

    def build_model(
        self, settings: TrainSettings, metadata: ModelMetadata, records: Sequence[Record], pretrained: str
    ) -> Trainable:
        import torch

        from roaddet.models.classification.classifier import Classifier
        from roaddet.models.pretrained import load_pretrained_classifier

        classifier = Classifier(metadata, resolved(settings.model.drop_path), settings.model.label_smoothing)
        classifier.check_input_size()
        load_pretrained_classifier(classifier, pretrained)
        if settings.data.balance == "weights":
            classifier.class_weights = torch.from_numpy(inverse_frequencies(records)).float()
        return classifier

    def augmentation(self, settings: TrainSettings, metadata: ModelMetadata, policy: Policy) -> Transform:
        from roaddet.augment.patches import PatchAugmentation, directional_classes

        augment, classes = settings.augment, metadata.classes
        turns, scale = resolved(augment.quarter_turns), resolved(augment.scale)
        if turns and (directional := directional_classes(classes)):
            raise UserError(f"augment.quarter_turns=true would turn {directional[0]}, which has a direction.")
        return PatchAugmentation(metadata.image_size, policy, augment.flip, turns, scale, augment.lighting)

    def predict_records(
        self, runtime: Runtime, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Any]:
        return ClassPredictor(runtime).predict_records(records, on_image)

    def score_and_fit(
        self, model: Model, val: Sequence[Record], predictions: Sequence[Any], year: int | None
    ) -> Metrics:
        return evaluation.score_patches(val, predictions, model.metadata.classes)

    def write_report(
        self,
        folder: Path,
        subject: str,
        scored: Evaluation,
        history: History = (),
        weights: Path | None = None,
    ) -> None:
        from roaddet.report.classification import write_classification_report

        probabilities, explain = np.stack(scored.predictions), _grad_cam(weights) if weights else None
        write_classification_report(
            folder, subject, scored.notes, scored.metrics, scored.records, probabilities, history, explain
        )


def _grad_cam(weights: Path) -> Explainer | None:
    """Return the function that explains a patch, if the weights hold one network."""
    from roaddet.inference.grad_cam import explain
    from roaddet.models.classification.classifier import Classifier
    from roaddet.models.weights import load_model

    model = load_model(weights)
    if not isinstance(model, Classifier):
        return None
    return lambda patch: explain(model, classifier_input(patch, model.metadata))
