"""The `predict` command."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from roaddet.commands.load import load_with
from roaddet.commands.output import as_argument, output_folder, print_next_step
from roaddet.config.commands import PredictSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core import challenge
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, as_tuple, atomic_write, growing_file, write_json
from roaddet.core.labelled import Classification, Detections
from roaddet.core.parallel import fork, map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.data.images.media import Media, find_media
from roaddet.formats import detections_jsonl, submission
from roaddet.formats.images import read_image, write_jpeg
from roaddet.report.drawing import draw_found
from roaddet.report.drawings_folder import DRAWINGS, drawing_names

if TYPE_CHECKING:
    from roaddet.inference.class_predictor import ClassPredictor
    from roaddet.inference.predictor import Predictor
    from roaddet.inference.streaming import Prediction, Streaming

_DETECTIONS, _SUBMISSION = "detections.jsonl", "submission.csv"
_UNFINISHED = "detections-unfinished.jsonl"
_DRAWINGS_AHEAD = 4


@dataclass(frozen=True)
class PredictResult:
    out: Path
    detections_file: Path
    submission_file: Path | None
    unreadable: list[str]  # images that have a line without boxes, and videos that were not read to the end


@dataclass
class _Job:
    """Gives what each line of detections.jsonl holds, and draws on the way."""

    settings: PredictSettings
    predictor: "Streaming[Any]"
    media: Media
    drawings: Mapping[str, Path]
    unreadable: list[str] = field(default_factory=list)

    @property
    def finds_boxes(self) -> bool:
        return self.predictor.metadata.task == "detection"

    def lines(self) -> Iterator[detections_jsonl.Line]:
        if self.media.images:
            yield from self._of_images()
        for name in self.media.videos:
            try:
                yield from self._of_video(name)
            except _Unreadable as error:
                self._report(name, str(error))

    def _of_images(self) -> Iterator[detections_jsonl.Line]:
        names = self.media.images
        nothing = Detections.empty() if self.finds_boxes else Classification((), np.zeros(0))
        paths = (self.media.root / name for name in names)
        results = zip(names, self.predictor.stream(paths, self.settings.threshold, len(names)), strict=True)
        with ProgressBar("Predicting", len(names)) as bar:
            for name, result in map_ahead(self._draw, results, _DRAWINGS_AHEAD) if self.drawings else results:
                if isinstance(result, UserError):
                    self._report(name, str(result))
                    yield detections_jsonl.Line(name, None, None, nothing)
                else:
                    yield detections_jsonl.Line(name, result.width, result.height, result.found)
                bar.advance()

    def _draw(
        self, named: tuple[str, "Prediction[Any] | UserError"]
    ) -> tuple[str, "Prediction[Any] | UserError"]:
        name, result = named
        if not isinstance(result, UserError):
            write_jpeg(self.drawings[name], draw_found(read_image(self.media.root / name), result.found))
        return named

    def _of_video(self, name: str) -> Iterator[detections_jsonl.Line]:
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
                    writer.add(draw_found(frame.pixels(), result.found), frame.time)
                yield detections_jsonl.Line(name, *frame.size, result.found, frame.index, frame.time)
                bar.advance()
            if writer:
                writer.finish(video.seconds_read)
        if video.problem:
            raise _Unreadable(video.problem)

    def _report(self, name: str, problem: str) -> None:
        log(problem if name in problem else f"{name}: {problem}")
        self.unreadable.append(name)


class _Unreadable(Exception):
    """Unlike a failure to write, it spoils one video only."""


def predict(*arguments: str, **keywords: Any) -> PredictResult:
    """Write the detections in images or videos. Takes the keys of `roaddet predict`.

    >>> predict(weights="runs/d0/best.pt", source="roads/test").submission_file
    """
    settings = load_settings("predict", PredictSettings, to_overrides(arguments, keywords))
    out = output_folder("predict", settings, [_DETECTIONS, _UNFINISHED, detections_jsonl.ORIGIN_FILE])
    media = find_media(as_tuple(settings.source))
    if settings.fps and not media.videos:
        raise UserError("fps= applies to videos, and source= gives only images. Leave it out.")
    predictor = load_with(settings)
    predictor.stream([], settings.threshold)  # which refuses a threshold that does not apply
    finds_boxes = predictor.metadata.task == "detection"
    year = _submission_year(settings.challenge, predictor.classes, media) if finds_boxes else None

    drawings = drawing_names(media) if settings.draw else {}
    out.protect(media.root / name for name in (*media.images, *media.videos))
    out.check([*drawings.values(), *([_SUBMISSION] if year else [])])

    found: Counter[str] = Counter()
    count, started = 0, time.monotonic()
    with out.writing() as staging, ExitStack() as stack:
        folder, origin = out.path, _origin(settings, predictor, media)
        job = _Job(settings, predictor, media, {name: staging / file for name, file in drawings.items()})
        write_json(staging / detections_jsonl.ORIGIN_FILE, origin)
        out.reserve([_UNFINISHED])
        if not (folder / detections_jsonl.ORIGIN_FILE).exists():  # it says where unfinished lines belong
            out.reserve([detections_jsonl.ORIGIN_FILE])
            write_json(folder / detections_jsonl.ORIGIN_FILE, origin)
        lines = stack.enter_context(growing_file(staging / _DETECTIONS, folder / _UNFINISHED))
        entries = stack.enter_context(atomic_write(staging / _SUBMISSION)) if year else None
        for line in job.lines():
            lines.write(str(line))
            if entries and year and isinstance(line.found, Detections):
                entries.write(submission.format_line(line.image, line.found, year))
            found.update(line.found.names)
            count += 1

    _summarise(job, found, count, time.monotonic() - started, year)
    written = [_DETECTIONS, *[_SUBMISSION] * bool(year), detections_jsonl.ORIGIN_FILE]
    written += [f"{DRAWINGS}/"] * settings.draw
    if media.videos and finds_boxes:
        print_next_step(
            folder,
            written,
            "survey",
            weights=as_argument(settings.weights),
            source=as_argument(settings.source),
            gps="TRACK",
        )
    elif media.videos:  # only stills can be labelled and scored
        print_next_step(folder, written, "convert", source=as_argument(settings.source), format="frames")
    else:
        classes = f"[{','.join(predictor.classes)}]"
        print_next_step(
            folder, written, "evaluate", predictions=folder / _DETECTIONS, truth="LABELS", classes=classes
        )
    return PredictResult(folder, folder / _DETECTIONS, folder / _SUBMISSION if year else None, job.unreadable)


def _origin(
    settings: PredictSettings, predictor: "Predictor | ClassPredictor", media: Media
) -> dict[str, Any]:
    origin: dict[str, Any] = {
        "root": str(absolute_path(media.root)),
        "weights": [str(absolute_path(path)) for path in as_tuple(settings.weights)],
        "runtimes": [runtime.name for runtime in predictor.runtimes],
    }
    if predictor.metadata.task == "classification":
        return origin | {"tta": bool(settings.tta), "combine": settings.combine}
    detector = cast("Predictor", predictor)
    return origin | asdict(detector.view_options) | {"thresholds": detector.thresholds(settings.threshold)}


def _submission_year(year: int | None, classes: Sequence[str], media: Media) -> int | None:
    """The challenge to write for. Says why, if there is none."""
    year = year or challenge.infer_year(classes)
    problem: str | None
    if media.videos:
        problem = "a submission cannot name the frames of a video"
    elif set(classes).isdisjoint(challenge.CLASSES[year or 2018]):
        problem = "the model has none of the challenge's classes"
    elif year is None:
        problem = "the model's classes do not settle the class numbers; pass challenge=2018 or challenge=2020"
    else:
        problem = submission.naming_problem(media.images)
    if problem:
        log(f"No {_SUBMISSION}: {problem}.")
    return None if problem else year


def _summarise(job: _Job, found: Counter[str], count: int, seconds: float, year: int | None) -> None:
    per_class = ", ".join(f"{name} {found[name]:,}" for name in job.predictor.classes)
    frames = count - len(job.media.images)
    where = " and ".join(
        [counted(count - frames, "image")] * bool(job.media.images)
        + [counted(frames, "frame")] * bool(job.media.videos)
    )
    runtimes = " and ".join(dict.fromkeys(runtime.name for runtime in job.predictor.runtimes))
    what = f"Found {counted(found.total(), 'box', 'boxes')} in" if job.finds_boxes else "Classified"
    log(f"{what} {where} ({per_class})")
    log(f"That took {seconds:.1f} s with runtime={runtimes}.")
    if year and (
        others := [f"{name} {n:,}" for name, n in found.items() if name not in challenge.CLASSES[year]]
    ):
        log(f"Left out of {_SUBMISSION}, not classes of the {year} challenge: {', '.join(others)}")
    if year:
        log(f"{_SUBMISSION} has the class numbers of challenge={year}.")
    if job.unreadable:
        images = " Such an image has a line that finds nothing." * bool(job.media.images)
        log(f"Could not read {counted(len(job.unreadable), 'file')} in full.{images}")
