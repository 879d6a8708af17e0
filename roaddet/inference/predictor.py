"""The one path from pixels to boxes, shared by validation, `evaluate` and `predict`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections, Record
from roaddet.core.metadata import UNFITTED_THRESHOLD, ModelMetadata
from roaddet.core.parallel import map_ahead
from roaddet.core.resizing import fit_scale, place, rescale
from roaddet.formats.images import read_image, to_rgb
from roaddet.inference.runtime import Runtime
from roaddet.inference.suppression import LOWEST_SCORE, suppress

ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image


@dataclass(frozen=True)
class Prediction:
    """The detections in one image, with its upright size."""

    detections: Detections
    width: int
    height: int


@dataclass(frozen=True)
class _Input:
    pixels: np.ndarray  # at the model's input size
    factors: np.ndarray  # from the image's boxes to the input's
    width: int
    height: int


class Predictor:
    """A trained detector, ready for images: files, PIL images, or (H, W, 3) uint8 RGB arrays."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def metadata(self) -> ModelMetadata:
        return self._runtime.metadata

    @property
    def classes(self) -> tuple[str, ...]:
        return self.metadata.classes

    def thresholds(self, threshold: float | None = None) -> Mapping[str, float]:
        """The stored per-class thresholds, or `threshold` for every class."""
        if threshold is None:
            return dict.fromkeys(self.classes, UNFITTED_THRESHOLD) | self.metadata.thresholds
        if not isinstance(threshold, int | float | np.floating) or not LOWEST_SCORE <= threshold <= 1:
            raise UserError(f"threshold={threshold}: should be a number from {LOWEST_SCORE} to 1.")
        return dict.fromkeys(self.classes, threshold)

    def predict(self, image: ImageSource, threshold: float | None = None) -> Detections:
        """The detections in one image, best first."""
        return self._run([self._prepare(image)], self.thresholds(threshold))[0].detections

    def predict_many(
        self, images: Iterable[ImageSource], threshold: float | None = None
    ) -> Iterator[Detections]:
        """`predict` for each image, in batches and with reading overlapped."""
        for result in self.stream(images, threshold):
            if isinstance(result, UserError):
                raise result
            yield result.detections

    def predict_records(
        self, records: Sequence[Record], on_image: Callable[[], None] = lambda: None
    ) -> list[Detections]:
        """Every box down to the lowest score, as AP needs them, for records that all have their picture."""
        detections = []
        for found in self.predict_many((cast(Path, record.path) for record in records), LOWEST_SCORE):
            detections.append(found)
            on_image()
        return detections

    def stream(
        self, images: Iterable[ImageSource], threshold: float | None = None
    ) -> Iterator[Prediction | UserError]:
        """Like `predict_many`, but an unreadable image gives its error in its place, and the rest go on."""
        if isinstance(images, str | os.PathLike):
            raise UserError(
                f"Give several images, not the one path {images}. For a folder, use roaddet.predict."
            )
        thresholds = self.thresholds(threshold)
        batch_size = self._runtime.batch_size
        prepared = map_ahead(self._prepare_or_explain, images, ahead=2 * batch_size)
        while batch := list(islice(prepared, batch_size)):
            predictions = iter(self._run([item for item in batch if isinstance(item, _Input)], thresholds))
            yield from (next(predictions) if isinstance(item, _Input) else item for item in batch)

    def _prepare_or_explain(self, image: ImageSource) -> _Input | UserError:
        try:
            return self._prepare(image)
        except UserError as error:
            return error

    def _prepare(self, image: ImageSource) -> _Input:
        pixels = _pixels_of(image)
        height, width = pixels.shape[:2]
        size = self.metadata.image_size
        resized, factors = rescale(pixels, fit_scale(width, height, size))
        return _Input(place(resized, size, self.metadata.padding_colour), factors, width, height)

    def _run(self, inputs: list[_Input], thresholds: Mapping[str, float]) -> list[Prediction]:
        if not inputs:
            return []
        outputs = self._runtime(np.stack([item.pixels for item in inputs]))
        predictions = []
        for item, boxes, scores, labels in zip(inputs, *outputs, strict=True):
            candidates = Detections(boxes / item.factors, labels, self.classes, scores)
            detections = suppress(candidates, item.width, item.height).above(thresholds)
            predictions.append(Prediction(detections, item.width, item.height))
        return predictions


def _pixels_of(image: ImageSource) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        try:
            return to_rgb(ImageOps.exif_transpose(image))
        except ValueError as error:
            raise UserError(f"Cannot use this image: {error}.") from None
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size:
        return image
    found = f"a {image.dtype} array of shape {image.shape}" if isinstance(image, np.ndarray) else type(image)
    raise UserError(f"An image is a path, a PIL image or a (height, width, 3) uint8 RGB array, not {found}.")
