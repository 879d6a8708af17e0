"""Images through a model, with reading and running overlapped, in order and in flat memory."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from roaddet.core.errors import UserError
from roaddet.core.metadata import ModelMetadata
from roaddet.core.parallel import fork, map_ahead
from roaddet.inference.images import ImageSource, load_image
from roaddet.inference.runtimes.base import Runtime

if TYPE_CHECKING:
    from roaddet.formats.video import Frame


_LONG_JOB = 10**6


@dataclass(frozen=True)
class Prediction[Found]:
    """What was found in one image, with its upright size."""

    found: Found
    width: int
    height: int


@dataclass(frozen=True)
class PreparedImage[Input]:
    """An image as each model takes it, with its upright size."""

    inputs: list[Input]
    width: int
    height: int


class Streaming[Found](ABC):
    """The base of the predictors of all tasks."""

    runtimes: Sequence[Runtime]
    classes: tuple[str, ...]

    @property
    def metadata(self) -> ModelMetadata:
        """The metadata of the first model."""
        return self.runtimes[0].metadata

    @abstractmethod
    def stream(
        self, images: Iterable[ImageSource], threshold: float | None = None, count: int | None = None
    ) -> Iterator[Prediction[Found] | UserError]:
        """Predict as `predict_many` does, but yield the error of an unreadable image in its place.

        `count` is about how many images an iterator will give.
        """

    def predict_many(self, images: Iterable[ImageSource], threshold: float | None = None) -> Iterator[Found]:
        """Predict for each image, in batches and with reading overlapped."""
        for result in self.stream(images, threshold):
            if isinstance(result, UserError):
                raise result
            yield result.found

    def predict_video(
        self, path: str | os.PathLike[str], threshold: float | None = None, fps: float | None = None
    ) -> Iterator[tuple["Frame", Found]]:
        """Yield each frame, or `fps` of them a second, with what was found in it."""
        from roaddet.formats.video import Video, at_rate

        if fps is not None and not (isinstance(fps, int | float) and fps > 0):
            raise UserError(f"fps={fps!r}: should be a number above 0.")
        with Video(Path(path)) as video:
            frames, inputs = fork(at_rate(video.frames(), fps))
            yield from zip(frames, self.predict_many(inputs, threshold), strict=True)
        if video.problem:
            raise UserError(video.problem)


def job_length(images: Iterable[ImageSource]) -> int:
    """Return the number of images. An iterator without a length counts as long."""
    is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
    if is_one_array or isinstance(images, str | os.PathLike | Image.Image):
        raise UserError("Give several images, not one path or image. For a folder, use roaddet.predict.")
    return operator.length_hint(images, _LONG_JOB)


def stream[Input, Result](
    images: Iterable[ImageSource],
    prepare: Callable[[ImageSource], Input],
    run: Callable[[list[Input]], list[Result]],
    batch_size: int,
    streams: int,
) -> Iterator[Result | UserError]:
    """Prepare and run the images in threads. One that cannot be prepared yields its error in its place."""

    def prepare_or_error(image: "ImageSource | UserError") -> Input | UserError:
        try:
            return image if isinstance(image, UserError) else prepare(image)
        except UserError as error:
            return UserError(str(error))  # without the traceback, which holds pixels

    def run_readable(batch: list[Input | UserError]) -> list[Result | UserError]:
        readable = [item for item in batch if not isinstance(item, UserError)]
        results = iter(run(readable) if readable else [])
        return [item if isinstance(item, UserError) else next(results) for item in batch]

    prepared = map_ahead(prepare_or_error, map(_snapshot, images), ahead=2 * batch_size * streams)
    batches = iter(lambda: list(islice(prepared, batch_size)), [])
    mapper = partial(map_ahead, ahead=2 * streams, threads=streams) if streams > 1 else map
    for results in mapper(run_readable, batches):
        yield from results


def _snapshot(image: ImageSource) -> "ImageSource | UserError":
    """Copy an array or a PIL image, which the caller may change or close while it waits here."""
    if isinstance(image, Image.Image):
        try:
            return load_image(image, lambda *_: 1).pixels
        except UserError as error:
            return error
    return image.copy() if isinstance(image, np.ndarray) else image
