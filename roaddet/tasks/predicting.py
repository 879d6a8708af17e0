"""Predicting files of images and video into detections.jsonl and drawings."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from roaddet.config.commands import PredictSettings
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, as_tuple, atomic_write
from roaddet.core.parallel import fork, map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.images.media import Media
from roaddet.formats import detections_jsonl
from roaddet.formats.images import read_image, write_jpeg
from roaddet.inference.streaming import Prediction, Streaming

_DRAWINGS_AHEAD = 4

_NamedPrediction = tuple[str, Prediction[Any] | UserError]


class PredictOutput[Found](ABC):
    """A task's share of `predict`: what its lines hold, how it draws, and any submission.

    A `Found` is the predictor's result for one image. Its `names` are the classes that the summary counts.
    """

    nothing: Found  # for an image that cannot be read
    submission: str | None = None  # the name of its file for a challenge, if it writes one

    def __init__(self, predictor: Any, settings: PredictSettings, media: Media) -> None:
        self.predictor, self.settings = predictor, settings

    @abstractmethod
    def fields(self, found: Found) -> dict[str, Any]:
        """Return what an image's line in detections.jsonl holds beside its name and size."""

    @abstractmethod
    def draw(self, pixels: np.ndarray, found: Found) -> np.ndarray:
        """Return a copy of the image that shows what was found."""

    @abstractmethod
    def headline(self, total: int) -> str:
        """Return the words before "3 images" in the summary."""

    def options(self) -> dict[str, Any]:
        """Return the options that shaped the predictions, for predict.json."""
        return {}

    def submission_line(self, image: str, found: Found) -> str:
        return ""

    def submission_notes(self, counts: Counter[str]) -> list[str]:
        return []


class _Result(NamedTuple):
    image: str
    size: tuple[int, int] | None
    found: Any
    frame: dict[str, Any]  # its number and time, in a video


@dataclass
class PredictJob:
    """Predicts images and videos in order, and writes each line and drawing as it comes."""

    settings: PredictSettings
    predictor: Streaming[Any]
    output: PredictOutput[Any]
    media: Media
    drawings: Mapping[str, Path]
    unreadable: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)  # by class
    _frame_count: int = 0
    _started: float = field(default_factory=time.monotonic)

    def origin(self) -> dict[str, Any]:
        """Return the contents of predict.json."""
        return {
            "root": str(absolute_path(self.media.root)),
            "weights": [str(absolute_path(path)) for path in as_tuple(self.settings.weights)],
            "runtimes": [runtime.name for runtime in self.predictor.runtimes],
            **self.output.options(),
        }

    def write(self, lines: IO[str], staging: Path) -> None:
        output = self.output
        with atomic_write(staging / output.submission) if output.submission else nullcontext() as submission:
            for image, size, found, frame in self._results():
                lines.write(detections_jsonl.format_line(image, size, output.fields(found), **frame))
                if submission:
                    submission.write(output.submission_line(image, found))
                self._counts.update(found.names)
                self._frame_count += bool(frame)

    def summarise(self) -> None:
        media, counts = self.media, self._counts
        inputs = [counted(len(media.images), "image")] if media.images else []
        if media.videos:
            inputs.append(counted(self._frame_count, "frame"))
        per_class = ", ".join(f"{name} {counts[name]:,}" for name in self.predictor.classes)
        log(f"{self.output.headline(counts.total())} {' and '.join(inputs)} ({per_class})")
        runtimes = " and ".join(dict.fromkeys(runtime.name for runtime in self.predictor.runtimes))
        log(f"That took {time.monotonic() - self._started:.1f} s with runtime={runtimes}.")
        for note in self.output.submission_notes(counts):
            log(note)
        if self.unreadable:
            images = " Such an image has a line that finds nothing." if media.images else ""
            log(f"Could not read {counted(len(self.unreadable), 'file')} in full.{images}")

    def _results(self) -> Iterator[_Result]:
        if self.media.images:
            yield from self._of_images()
        for name in self.media.videos:
            try:
                yield from self._of_video(name)
            except _Unreadable as error:
                self._report(name, str(error))

    def _of_images(self) -> Iterator[_Result]:
        names = self.media.images
        paths = (self.media.root / name for name in names)
        results = zip(names, self.predictor.stream(paths, self.settings.threshold, len(names)), strict=True)
        with ProgressBar("Predicting", len(names)) as bar:
            for name, result in map_ahead(self._draw, results, _DRAWINGS_AHEAD) if self.drawings else results:
                if isinstance(result, UserError):
                    self._report(name, str(result))
                    yield _Result(name, None, self.output.nothing, {})
                else:
                    yield _Result(name, (result.width, result.height), result.found, {})
                bar.advance()

    def _draw(self, named: _NamedPrediction) -> _NamedPrediction:
        name, result = named
        if not isinstance(result, UserError):
            pixels = read_image(self.media.root / name)
            write_jpeg(self.drawings[name], self.output.draw(pixels, result.found))
        return named

    def _of_video(self, name: str) -> Iterator[_Result]:
        from roaddet.formats.video import Video, at_rate, write_video

        with ExitStack() as stack:
            try:
                video = stack.enter_context(Video(self.media.root / name))
            except UserError as error:
                raise _Unreadable(error) from None
            count = round(video.seconds * min(video.rate, self.settings.fps or video.rate)) or None
            bar = stack.enter_context(ProgressBar(f"Predicting {name}", count))
            frames, inputs = fork(at_rate(video.frames(), self.settings.fps))
            writer = None
            results = self.predictor.stream(inputs, self.settings.threshold, count)
            for frame, result in zip(frames, results, strict=True):
                if isinstance(result, UserError):
                    raise _Unreadable(result)
                if self.drawings:
                    writer = writer or stack.enter_context(write_video(self.drawings[name], video.rate))
                    writer.add(self.output.draw(frame.pixels(), result.found), frame.time)
                yield _Result(name, frame.size, result.found, {"frame": frame.index, "time": frame.time})
                bar.advance()
            if writer:
                writer.finish(video.seconds_read)
        if video.problem:
            raise _Unreadable(video.problem)

    def _report(self, name: str, problem: str) -> None:
        log(problem if name in problem else f"{name}: {problem}")
        self.unreadable.append(name)


class _Unreadable(Exception):
    """A video cannot be read. Unlike a failure to write, this spoils only that video."""
