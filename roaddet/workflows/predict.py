"""The `predict` command."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.core import challenge
from roaddet.core.console import counted, say
from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write, list_files
from roaddet.core.labelled import Detections
from roaddet.core.progress import ProgressBar
from roaddet.formats import detections_jsonl, submission
from roaddet.formats.images import is_image, read_image, write_jpeg
from roaddet.report.drawing import draw_boxes
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.load import load
from roaddet.workflows.output import output_folder, refuse_to_overwrite, sign_off
from roaddet.workflows.settings import PredictSettings

_DETECTIONS, _SUBMISSION, _DRAWINGS = "detections.jsonl", "submission.csv", "drawings"
# Tells our drawings from photographs, where `out` lies inside `source` or is written over.
_DRAWINGS_MARK = ".roaddet-drawings"


@dataclass(frozen=True)
class PredictResult:
    out: Path
    detections_file: Path
    submission_file: Path | None
    unreadable: list[str]  # images that have a line without boxes because they could not be read


def predict(*arguments: str, **keywords: Any) -> PredictResult:
    """Write the detections in an image or a folder tree. Takes the keys of `roaddet predict`.

    >>> predict(weights="runs/d0/best.pt", source="roads/test").submission_file
    """
    settings = load_settings("predict", PredictSettings, to_overrides(arguments, keywords))
    refuse_to_overwrite(settings, [_DETECTIONS, _SUBMISSION, *([_DRAWINGS] if settings.draw else [])])
    images = _find_images(settings.source)
    predictor = load(settings.weights, settings.device)
    year = _submission_year(settings.challenge, predictor.classes, list(images))

    found: Counter[str] = Counter()
    unreadable = []
    with output_folder("predict", settings.out) as folder, ExitStack() as stack:
        if settings.draw:
            _clear_drawings(folder / _DRAWINGS, settings.source)
            (folder / _DRAWINGS).mkdir()
            (folder / _DRAWINGS / _DRAWINGS_MARK).touch()
        elif settings.overwrite and (folder / _DRAWINGS / _DRAWINGS_MARK).exists():
            _clear_drawings(folder / _DRAWINGS, settings.source)  # they would pass for this result's
        drawing_names = dict(_drawing_names(list(images))) if settings.draw else {}
        lines = stack.enter_context(atomic_write(folder / _DETECTIONS))
        entries = stack.enter_context(atomic_write(folder / _SUBMISSION)) if year else None
        bar = stack.enter_context(ProgressBar("Predicting", len(images)))
        for name, result in zip(images, predictor.stream(images.values(), settings.threshold), strict=True):
            if isinstance(result, UserError):
                say(str(result))
                unreadable.append(name)
                detections, width, height = Detections.empty(), None, None
            else:
                detections, width, height = result.detections, result.width, result.height
                if settings.draw:
                    picture = draw_boxes(read_image(images[name]), detections)
                    write_jpeg(folder / _DRAWINGS / drawing_names[name], picture)
            lines.write(detections_jsonl.format_line(name, width, height, detections))
            if entries and year:
                entries.write(submission.format_line(name, detections, year))
            found.update(detections.names)
            bar.advance()
    if not year:
        (folder / _SUBMISSION).unlink(missing_ok=True)  # it would pass for this result's

    _summarise(found, len(images), len(unreadable), predictor.classes, year)
    written = [_DETECTIONS, *([_SUBMISSION] if year else []), *([f"{_DRAWINGS}/"] if settings.draw else [])]
    classes = f"[{','.join(predictor.classes)}]"
    sign_off(folder, written, "evaluate", predictions=folder / _DETECTIONS, truth="LABELS", classes=classes)
    return PredictResult(folder, folder / _DETECTIONS, folder / _SUBMISSION if year else None, unreadable)


def _find_images(source: Path) -> dict[str, Path]:
    """By their path relative to `source`."""
    if source.is_file():
        if not is_image(source):
            raise UserError(
                f"source={source} is not an image. Give a JPEG, PNG, BMP, TIFF or WebP, or a folder."
            )
        return {source.name: source}
    if not source.is_dir():
        raise UserError(f"source={source} does not exist.")
    images = {}
    skipped: Counter[str] = Counter()
    for path in list_files(source):
        name = path.relative_to(source)
        if not is_image(path):
            skipped[path.suffix.lower() or "no extension"] += 1
        elif not any(up.name == _DRAWINGS and (source / up / _DRAWINGS_MARK).exists() for up in name.parents):
            images[name.as_posix()] = path
    if not images:
        raise UserError(f"source={source} holds no JPEG, PNG, BMP, TIFF or WebP images.")
    if skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(5))
        say(f"Files that are not read as images: {kinds}")
    return images


def _submission_year(year: int | None, classes: Sequence[str], names: Sequence[str]) -> int | None:
    """The challenge to write for. Says why, if there is none."""
    year = year or challenge.infer_year(classes)
    problem: str | None
    if set(classes).isdisjoint(challenge.CLASSES[year or 2018]):
        problem = "the model has none of the challenge's classes"
    elif year is None:
        problem = "the model's classes do not settle the class numbers; pass challenge=2018 or challenge=2020"
    else:
        problem = submission.naming_problem(names)
    if problem:
        say(f"No {_SUBMISSION}: {problem}.")
    return None if problem else year


def _drawing_names(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The source's name as a JPEG's, kept apart from all others, also where case does not count."""
    taken = set()
    for name in sorted(names, key=lambda name: not name.endswith(".jpg")):
        drawing = name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg"
        while drawing.casefold() in taken:
            drawing += ".jpg"
        taken.add(drawing.casefold())
        yield name, drawing


def _clear_drawings(drawings: Path, source: Path) -> None:
    if drawings.exists():
        if source.resolve().is_relative_to(drawings.resolve()) or not (drawings / _DRAWINGS_MARK).exists():
            raise UserError(f"{drawings} holds files that this command must not replace. Pass another out=.")
        shutil.rmtree(drawings)


def _summarise(
    found: Counter[str], images: int, unreadable: int, classes: Sequence[str], year: int | None
) -> None:
    per_class = ", ".join(f"{name} {found[name]:,}" for name in classes)
    say(f"Found {counted(found.total(), 'box', 'boxes')} in {counted(images, 'image')} ({per_class})")
    if year and (
        others := [f"{name} {n:,}" for name, n in found.items() if name not in challenge.CLASSES[year]]
    ):
        say(f"Left out of {_SUBMISSION}, not classes of the {year} challenge: {', '.join(others)}")
    if year:
        say(f"{_SUBMISSION} has the class numbers of challenge={year}.")
    if unreadable:
        say(f"Could not read {counted(unreadable, 'image')}; each has a line without boxes.")
