"""The description of a new run's detector, fitted to its training data."""

from statistics import median
from typing import Any

from roaddet.config.fine_tuning import earlier_model
from roaddet.config.train import TrainSettings
from roaddet.core.console import counted, log
from roaddet.core.framing import Framing
from roaddet.core.metadata import AnchorShapes, ModelMetadata
from roaddet.data.dataset import Dataset
from roaddet.models.detection import anchors
from roaddet.models.pretrained import shared_classes


def build_metadata(
    settings: TrainSettings, train: Dataset, framing: Framing, mean: Any, std: Any
) -> ModelMetadata:
    model = settings.model
    earlier, known_anchors = earlier_model(model), None
    if earlier and shared_classes(earlier, train.classes):
        # Its prediction layers stay of use only with its own anchors and normalisation.
        known_anchors, mean, std = earlier.anchors, earlier.mean, earlier.std
    training_scale = median(framing.largest_scale(r.width, r.height) for r in train.records)
    return ModelMetadata(
        architecture=model.name,
        classes=train.classes,
        image_size=framing.image_size,
        viewpoints=framing.viewpoints,
        square_side=framing.square_side,
        box_voting=model.loss == "aligned",  # the papers' models stay as published
        mean=mean,
        std=std,
        training_scale=round(training_scale, 4),
        anchors=_anchors(settings, train, framing, known_anchors) if model.family.has_anchors else None,
    )


def _anchors(
    settings: TrainSettings, train: Dataset, framing: Framing, known: AnchorShapes | None
) -> AnchorShapes:
    box_sides = anchors.sides_at_input(train.records, framing)
    wanted = settings.model.anchors
    ratios, scale = wanted.ratios, wanted.scale
    if known and ratios == "auto" and len(known.ratios) != wanted.count:
        log(f"model.anchors.count={wanted.count} replaces the file's {counted(len(known.ratios), 'ratio')}.")
        known = None
    fitted = known or anchors.fit_anchors(box_sides, wanted.count, settings.data.seed)
    shapes = AnchorShapes(
        ratios=fitted.ratios if ratios == "auto" else ratios, scale=fitted.scale if scale == "auto" else scale
    )
    stock, fit = anchors.measure_fit(box_sides, anchors.STOCK), anchors.measure_fit(box_sides, shapes)
    log(
        f"Anchors: {counted(len(shapes.ratios), 'ratio')} at scale {shapes.scale:g}, mean best IoU "
        f"{fit.mean_best_iou:.3f} (stock anchors: {stock.mean_best_iou:.3f})"
    )
    return shapes
