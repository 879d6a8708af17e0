"""A file of predictions, lined up with the records that it is scored against."""

from collections.abc import Iterable
from pathlib import Path

from pydantic_core import from_json

from roaddet.core.errors import UserError
from roaddet.core.files import read_json, read_text
from roaddet.core.labelled import Classification, Detections
from roaddet.data.dataset import Dataset
from roaddet.data.layout.listing import PathIndex
from roaddet.formats import coco, detections_jsonl, submission

_KINDS = {".jsonl": "detections", ".json": "coco", ".csv": "submission", ".txt": "submission"}


def kind_of(path: Path) -> str:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UserError(f"The predictions file {path} {problem}.")
    if kind := _KINDS.get(path.suffix.lower()):
        return kind
    raise UserError(f"{path} must be detections (.jsonl), COCO results (.json) or a submission (.csv, .txt).")


def read_detections(path: Path, truth: Dataset) -> list[Detections | None]:
    """Return one entry for each record of `truth`, which is None where the file has no line."""
    lines = detections_jsonl.read(path, Detections)
    return _line_up(((line.image, line.found) for line in lines), path, truth)


def read_classifications(path: Path, truth: Dataset) -> list[Classification | None]:
    lines = detections_jsonl.read(path, Classification)
    return _line_up(((line.image, line.found) for line in lines), path, truth)


def read_submission(path: Path, truth: Dataset, year: int) -> list[Detections | None]:
    return _line_up(submission.parse(read_text(path), path, year), path, truth)


def read_coco_results(path: Path, truth: Dataset) -> list[Detections | None]:
    # pydantic's parser is over twice as fast as the json module.
    document = read_json(path, parse=lambda content: from_json(content.decode("utf-8-sig")))
    if not isinstance(document, list):
        raise UserError(f"{path} is not a COCO results file, which is a list of scored boxes.")
    if truth.coco is None:
        raise UserError(f"{path} uses the ids of a COCO label file. Give that file as truth=.")
    by_id = coco.parse_results(document, path, truth.coco)
    return [by_id[key] for key in truth.coco_ids]


def _line_up[Found](lines: Iterable[tuple[str, Found]], path: Path, truth: Dataset) -> list[Found | None]:
    """Match each line to its record. Lines for the images of a split that is not scored are passed over."""
    names = [*(record.name for record in truth.records), *truth.other_splits]
    index = PathIndex((name, position) for position, name in enumerate(names))
    lined_up: list[Found | None] = [None] * len(truth.records)
    unscored, root = None, detections_jsonl.images_root(path)

    def ambiguous(image: str, first: int, second: int) -> UserError:
        choices = f"{names[first]} or {names[second]}"
        return UserError(f"{image} in {path} could be {choices}. Score one folder at a time.")

    for image, found in lines:
        matches = index.find(image)
        if matches and min(matches) < len(truth.records) <= max(matches):  # a name that several splits have
            if not (root and (from_root := index.find(f"{root}/{image}"))):
                raise ambiguous(image, min(matches), max(matches))
            matches = from_root
        if not matches:
            raise UserError(
                f"{path} has a line for {image}, which is not a labelled image of {truth.source}."
            )
        scored = [position for position in matches if position < len(truth.records)]
        positions = [position for position in scored if names[position] == image] or scored
        if not positions:
            unscored = image
        elif len(positions) > 1:
            raise ambiguous(image, positions[0], positions[1])
        elif lined_up[positions[0]] is not None:
            raise UserError(f"{path} has two lines for {names[positions[0]]}.")
        else:
            lined_up[positions[0]] = found
    if unscored and all(found is None for found in lined_up):
        raise UserError(
            f"{path} is about images such as {unscored}, and not about the split of {truth.source} that is "
            "scored. Give their own folder or label file as truth=."
        )
    return lined_up
