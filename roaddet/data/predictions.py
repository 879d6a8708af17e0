"""A file of predictions, lined up with the records that it is scored against."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from roaddet.core.errors import UserError
from roaddet.core.files import read_json, read_text
from roaddet.core.labelled import Classification, Detections
from roaddet.data.dataset import Dataset
from roaddet.data.layout.listing import PathIndex
from roaddet.formats import coco, detections_jsonl, submission
from roaddet.formats.detections_jsonl import Found

Kind = Literal["detections", "coco", "submission"]


def kind_of(path: Path) -> Kind:
    if not path.is_file():
        raise UserError(
            f"The predictions file {path} {'is a folder' if path.is_dir() else 'does not exist'}."
        )
    kinds: dict[str, Kind] = {
        ".jsonl": "detections",
        ".json": "coco",
        ".csv": "submission",
        ".txt": "submission",
    }
    if path.suffix.lower() not in kinds:
        raise UserError(
            f"{path} must be detections (.jsonl), COCO results (.json) or a submission (.csv, .txt)."
        )
    return kinds[path.suffix.lower()]


def read_detections(path: Path, truth: Dataset) -> list[Detections | None]:
    """Return one entry for each record of `truth`, which is None where the file has no line."""
    lines = detections_jsonl.parse_as(Detections, read_text(path), path)
    return _line_up(((line.image, found) for line, found in lines), path, truth)


def read_classifications(path: Path, truth: Dataset) -> list[Classification | None]:
    lines = detections_jsonl.parse_as(Classification, read_text(path), path)
    return _line_up(((line.image, found) for line, found in lines), path, truth)


def read_submission(path: Path, truth: Dataset, year: int) -> list[Detections | None]:
    return _line_up(submission.parse(read_text(path), path, year), path, truth)


def read_coco_results(path: Path, truth: Dataset) -> list[Detections | None]:
    document = read_json(path)
    if not isinstance(document, list):
        raise UserError(f"{path} is not a COCO results file, which is a list of scored boxes.")
    if truth.coco is None:
        raise UserError(f"{path} uses the ids of a COCO label file. Give that file as truth=.")
    by_id = coco.parse_results(document, path, truth.coco)
    return [by_id[key] for key in truth.coco_ids]


def _line_up(lines: Iterable[tuple[str, Found]], path: Path, truth: Dataset) -> list[Found | None]:
    """Match each line to its record. Lines for the images of a split that is not scored are passed over."""
    names = [*(record.name for record in truth.records), *truth.other_splits]
    index = PathIndex((name, position) for position, name in enumerate(names))
    lined_up: list[Found | None] = [None] * len(truth.records)
    unscored, root = None, detections_jsonl.images_root(path)
    for image, detections in lines:
        matches = index.find(image)
        if matches and min(matches) < len(truth.records) <= max(matches):  # a name that several splits have
            first, second = names[min(matches)], names[max(matches)]
            if not (matches := index.find(f"{root}/{image}") if root else []):
                raise UserError(
                    f"{image} in {path} could be {first} or {second}. Score one folder at a time."
                )
        positions = [position for position in matches if position < len(truth.records)]
        if matches and not positions:
            unscored = image
            continue
        if len(positions) > 1:
            positions = [p for p in positions if truth.records[p].name == image] or positions
        if not positions:
            raise UserError(
                f"{path} has a line for {image}, which is not a labelled image of {truth.source}."
            )
        if len(positions) > 1:
            first, second = (truth.records[position].name for position in positions[:2])
            raise UserError(f"{image} in {path} could be {first} or {second}. Score one folder at a time.")
        if lined_up[positions[0]] is not None:
            raise UserError(f"{path} has two lines for {truth.records[positions[0]].name}.")
        lined_up[positions[0]] = detections
    if unscored and all(found is None for found in lined_up):
        raise UserError(
            f"{path} is about images such as {unscored}, and not about the split of {truth.source} that is "
            "scored. Give their own folder or label file as truth=."
        )
    return lined_up
