"""The description of a new run's model, fitted to its training data."""

from pathlib import Path
from typing import Any

from roaddet.core.console import counted, say
from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.data.dataset import Dataset
from roaddet.models import anchors
from roaddet.models.weights import is_ours, metadata_of, read_tensor_file
from roaddet.workflows.settings import TrainSettings


def describe_model(settings: TrainSettings, train: Dataset, mean: Any, std: Any) -> ModelMetadata:
    model = settings.model
    box_sides = anchors.sides_at_input(train.records, model.image_size)
    ratios, scale = model.anchors.ratios, model.anchors.scale
    earlier = _earlier_model(model.pretrained_file)
    if earlier and set(earlier.classes) & set(train.classes):
        # Its prediction layers stay of use only with its own anchors and normalisation.
        fitted, mean, std = earlier.anchors, earlier.mean, earlier.std
    else:
        fitted = anchors.fit_anchors(box_sides, model.anchors.count, settings.data.seed)
    shapes = AnchorShapes(
        ratios=fitted.ratios if ratios == "auto" else ratios, scale=fitted.scale if scale == "auto" else scale
    )
    stock, fit = anchors.measure_fit(box_sides, anchors.STOCK), anchors.measure_fit(box_sides, shapes)
    say(
        f"Anchors: {counted(len(shapes.ratios), 'ratio')} at scale {shapes.scale:g}, mean best IoU "
        f"{fit.mean_best_iou:.3f} (stock anchors: {stock.mean_best_iou:.3f})"
    )
    return ModelMetadata(
        architecture=model.name,
        classes=train.classes,
        image_size=model.image_size,
        mean=mean,
        std=std,
        anchors=shapes,
    )


def _earlier_model(path: Path | None) -> ModelMetadata | None:
    if path is None:
        return None
    contents = read_tensor_file(path)
    return metadata_of(contents, path) if is_ours(contents) else None
