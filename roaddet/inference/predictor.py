"""The one path from pixels to boxes, for one model or several, in any runtime."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.inference.fusion import fuse
from roaddet.inference.pictures import ImageSource, open_picture
from roaddet.inference.runtime import Outputs, Runtime
from roaddet.inference.streaming import Prediction, Streaming, job_length, stream
from roaddet.inference.suppression import LOWEST_SCORE, suppress
from roaddet.inference.views import Sheet, View, Viewing

_TYPICAL_TILES = 12


@dataclass(frozen=True)
class _Input:
    views: list[list[View]]  # for each model
    width: int
    height: int


class Predictor(Streaming[Detections]):
    """Trained detectors, ready for images: files, PIL images, or (H, W, 3) uint8 RGB arrays."""

    def __init__(
        self, *runtimes: Runtime, viewing: Viewing | None = None, fitted: Mapping[str, float] | None = None
    ) -> None:
        """`fitted` are thresholds for this very combination."""
        self.runtimes = runtimes
        self.viewing = viewing or Viewing()
        self.classes = tuple(dict.fromkeys(name for each in runtimes for name in each.metadata.classes))
        stored = [runtime.metadata.all_thresholds for runtime in runtimes]
        means = {name: fmean(each[name] for each in stored if name in each) for name in self.classes}
        self._thresholds = means | dict(fitted or {})

    @property
    def is_plain(self) -> bool:
        """Whether one model looks once."""
        return len(self.runtimes) == 1 and self.viewing == Viewing()

    def thresholds(self, threshold: float | None = None) -> Mapping[str, float]:
        """The stored per-class thresholds, or `threshold` for every class."""
        if threshold is None:
            return dict(self._thresholds)
        if not isinstance(threshold, int | float | np.floating) or not LOWEST_SCORE <= threshold <= 1:
            raise UserError(f"threshold={threshold}: should be a number from {LOWEST_SCORE} to 1.")
        return dict.fromkeys(self.classes, threshold)

    def predict(self, image: ImageSource, threshold: float | None = None) -> Detections:
        """The detections in one image, best first."""
        thresholds, prepared = self.thresholds(threshold), self._prepare(image)
        passes = [sum(len(s.corners) for view in views for s in view.sheets) for views in prepared.views]
        runtimes = [each.suited_to(n, lanes=1) for each, n in zip(self.runtimes, passes, strict=True)]
        return self._run(runtimes, thresholds, [prepared])[0].found

    def predict_records(
        self, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Detections]:
        """Every box down to the lowest score, as AP needs them, for records that all have their picture."""
        detections = []
        for found in self.predict_many([cast(Path, record.path) for record in records], LOWEST_SCORE):
            detections.append(found)
            on_image()
        return detections

    def stream(
        self, images: Iterable[ImageSource], threshold: float | None = None, count: int | None = None
    ) -> Iterator[Prediction[Detections] | UserError]:
        thresholds = self.thresholds(threshold)
        passes_each = len(self.viewing.variants) * (_TYPICAL_TILES if self.viewing.tile else 1)
        count = job_length(images) if count is None else count
        runtimes = [runtime.suited_to(count * passes_each) for runtime in self.runtimes]
        batch_size = max(1, max(runtime.batch_size for runtime in runtimes) // passes_each)
        lanes = min(runtime.lanes for runtime in runtimes)
        return stream(images, self._prepare, partial(self._run, runtimes, thresholds), batch_size, lanes)

    def _prepare(self, image: ImageSource) -> _Input:
        models = [runtime.metadata for runtime in self.runtimes]
        picture = open_picture(image, lambda w, h: max(self.viewing.largest_scale(w, h, m) for m in models))
        return _Input([self.viewing.views(picture, model) for model in models], picture.width, picture.height)

    def _run(
        self, runtimes: Sequence[Runtime], thresholds: Mapping[str, float], inputs: list[_Input]
    ) -> list[Prediction[Detections]]:
        # Weak boxes cannot change a surer one, unless they are fused or joined with it.
        lowest = max(LOWEST_SCORE, min(thresholds.values())) if self.is_plain else LOWEST_SCORE
        opinions: list[list[Detections]] = [[] for _ in inputs]
        for member, runtime in enumerate(runtimes):
            outputs = _outputs(runtime, [s for item in inputs for v in item.views[member] for s in v.sheets])
            for item, own in zip(inputs, opinions, strict=True):
                own += [_opinion(v, outputs, runtime.metadata, item, lowest) for v in item.views[member]]
        predictions = []
        for item, own in zip(inputs, opinions, strict=True):
            found = own[0] if len(own) == 1 else suppress(fuse(own, self.classes), item.width, item.height)
            predictions.append(Prediction(found.above(thresholds), item.width, item.height))
        return predictions


def _outputs(runtime: Runtime, sheets: Sequence[Sheet]) -> Iterator[Outputs]:
    """The candidates of each window of each sheet."""
    windows = (window for sheet in sheets for window in sheet.inputs(runtime.metadata))
    while batch := list(islice(windows, runtime.batch_size)):
        yield from zip(*runtime(np.stack(batch)), strict=True)


def _opinion(
    view: View, outputs: Iterator[Outputs], metadata: ModelMetadata, image: _Input, lowest: float
) -> Detections:
    boxes, scores, labels = next(outputs)
    found = Detections(boxes / view.whole.factors, labels, metadata.classes, scores)
    if view.tiled:
        found = Detections.joined([found, _joined_tiles(view.tiled, outputs, metadata)])
    if view.is_mirrored:
        found = replace(found, boxes=found.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (image.width, 0) * 2)
    return suppress(found, image.width, image.height, lowest)


def _joined_tiles(sheet: Sheet, outputs: Iterator[Outputs], metadata: ModelMetadata) -> Detections:
    from roaddet.inference.seams import join_across_seams  # scipy is slow to load

    height, width = metadata.image_size
    windows = np.tile(sheet.corners, 2) + np.array([0, 0, width, height])
    pieces = []
    for window, (boxes, scores, labels) in zip(windows, outputs, strict=False):
        piece = suppress(Detections(boxes, labels, metadata.classes, scores), width, height)
        pieces.append(replace(piece, boxes=piece.boxes + np.tile(window[:2], 2)))
    joined = join_across_seams(pieces, windows)
    return replace(joined, boxes=joined.boxes / sheet.factors)
