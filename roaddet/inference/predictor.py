"""The one path from pixels to boxes, for one model or several, in any runtime."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.inference.box_fusion import weighted_box_fusion
from roaddet.inference.images import ImageSource, load_image
from roaddet.inference.nms import LOWEST_SCORE, nms
from roaddet.inference.runtimes.base import Outputs, Runtime
from roaddet.inference.streaming import Prediction, PreparedImage, Streaming, job_length, stream
from roaddet.inference.views import TileGrid, View, ViewOptions

_Input = PreparedImage[list[View]]


class Predictor(Streaming[Detections]):
    """Trained detectors, ready for images: files, PIL images, or (H, W, 3) uint8 RGB arrays."""

    def __init__(
        self,
        *runtimes: Runtime,
        view_options: ViewOptions | None = None,
        fitted: Mapping[str, float] | None = None,
    ) -> None:
        """`fitted` holds thresholds that were fitted for this combination of models and views."""
        self.runtimes = runtimes
        self.view_options = view_options or ViewOptions()
        self.classes = tuple(dict.fromkeys(name for each in runtimes for name in each.metadata.classes))
        stored = [runtime.metadata.all_thresholds for runtime in runtimes]
        means = {name: fmean(each[name] for each in stored if name in each) for name in self.classes}
        self._thresholds = means | dict(fitted or {})

    @property
    def is_plain(self) -> bool:
        """Whether this is one model, without TTA or tiles."""
        return len(self.runtimes) == 1 and self.view_options == ViewOptions()

    def thresholds(self, threshold: float | None = None) -> Mapping[str, float]:
        """Return the stored per-class thresholds, or `threshold` for every class."""
        if threshold is None:
            return dict(self._thresholds)
        if not isinstance(threshold, int | float | np.floating) or not LOWEST_SCORE <= threshold <= 1:
            raise UserError(f"threshold={threshold}: should be a number from {LOWEST_SCORE} to 1.")
        return dict.fromkeys(self.classes, threshold)

    def predict(self, image: ImageSource, threshold: float | None = None) -> Detections:
        """Return the detections in one image, best first."""
        thresholds, prepared = self.thresholds(threshold), self._prepare(image)
        passes = [sum(len(grid.corners) for grid in _grids(views)) for views in prepared.inputs]
        runtimes = [each.suited_to(n, streams=1) for each, n in zip(self.runtimes, passes, strict=True)]
        return self._run(runtimes, thresholds, [prepared])[0].found

    def predict_records(
        self, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Detections]:
        """Return every box down to the lowest score, as AP needs them. Each record must have its image."""
        detections = []
        for found in self.predict_many([cast(Path, record.path) for record in records], LOWEST_SCORE):
            detections.append(found)
            on_image()
        return detections

    def stream(
        self, images: Iterable[ImageSource], threshold: float | None = None, count: int | None = None
    ) -> Iterator[Prediction[Detections] | UserError]:
        thresholds = self.thresholds(threshold)
        passes_each = self.view_options.passes_per_image
        count = job_length(images) if count is None else count
        runtimes = [runtime.suited_to(count * passes_each) for runtime in self.runtimes]
        batch_size = max(1, max(runtime.batch_size for runtime in runtimes) // passes_each)
        streams = min(runtime.streams for runtime in runtimes)
        return stream(images, self._prepare, partial(self._run, runtimes, thresholds), batch_size, streams)

    def _prepare(self, image: ImageSource) -> _Input:
        models, options = [runtime.metadata for runtime in self.runtimes], self.view_options
        decoded = load_image(image, lambda w, h: max(options.largest_scale(w, h, model) for model in models))
        views = [options.views(decoded, model) for model in models]
        return PreparedImage(views, decoded.width, decoded.height)

    def _run(
        self, runtimes: Sequence[Runtime], thresholds: Mapping[str, float], images: list[_Input]
    ) -> list[Prediction[Detections]]:
        # Weak boxes cannot change a stronger one, unless they are fused or joined with it.
        lowest = max(LOWEST_SCORE, min(thresholds.values())) if self.is_plain else LOWEST_SCORE
        per_view: list[list[Detections]] = [[] for _ in images]
        for member, runtime in enumerate(runtimes):
            outputs = _outputs(runtime, [grid for image in images for grid in _grids(image.inputs[member])])
            for image, own in zip(images, per_view, strict=True):
                for view in image.inputs[member]:
                    own.append(_detections_of_view(view, outputs, runtime.metadata, image, lowest))
        predictions = []
        for image, own in zip(images, per_view, strict=True):
            size = image.width, image.height
            found = own[0] if len(own) == 1 else nms(weighted_box_fusion(own, self.classes), *size)
            predictions.append(Prediction(found.above(thresholds), *size))
        return predictions


def detector_input(image: ImageSource, metadata: ModelMetadata) -> np.ndarray:
    """Return one input that the model gets of the image: of several strips, the lowest."""
    options = ViewOptions()
    decoded = load_image(image, partial(options.largest_scale, metadata=metadata))
    return list(_grids(options.views(decoded, metadata))[-1].inputs(metadata))[-1]


def _grids(views: Sequence[View]) -> list[TileGrid]:
    return [grid for view in views for grid in (view.whole, view.tiled) if grid]


def _outputs(runtime: Runtime, grids: Sequence[TileGrid]) -> Iterator[Outputs]:
    """Yield the candidates of each window of each grid."""
    windows = (window for grid in grids for window in grid.inputs(runtime.metadata))
    while batch := list(islice(windows, runtime.batch_size)):
        yield from zip(*runtime(np.stack(batch)), strict=True)


def _detections_of_view(
    view: View, outputs: Iterator[Outputs], metadata: ModelMetadata, image: _Input, lowest: float
) -> Detections:
    boxes, scores, labels = next(outputs)
    boxes = (boxes + view.whole.corners[0] * 2) / view.whole.factors
    found = Detections(boxes, labels, metadata.classes, scores)
    if view.tiled:
        found = Detections.joined([found, _merged_tiles(view.tiled, outputs, metadata)])
    if view.is_mirrored:
        found = replace(found, boxes=found.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (image.width, 0) * 2)
    return nms(found, image.width, image.height, lowest)


def _merged_tiles(grid: TileGrid, outputs: Iterator[Outputs], metadata: ModelMetadata) -> Detections:
    from roaddet.inference.tile_merging import merge_tiles  # scipy is slow to load

    height, width = metadata.image_size
    windows = np.tile(grid.corners, 2) + np.array([0, 0, width, height])
    pieces = []
    for window, (boxes, scores, labels) in zip(windows, outputs, strict=False):
        piece = nms(Detections(boxes, labels, metadata.classes, scores), width, height)
        pieces.append(replace(piece, boxes=piece.boxes + np.tile(window[:2], 2)))
    joined = merge_tiles(pieces, windows)
    return replace(joined, boxes=joined.boxes / grid.factors)
