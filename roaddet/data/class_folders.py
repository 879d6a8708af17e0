"""A data set for a classifier, with a folder for each class."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path, list_files
from roaddet.core.labelled import Patch, Record
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.layout import list_dataset
from roaddet.data.media import is_video
from roaddet.data.sources import LabelFinder, NoLabels
from roaddet.data.tally import Tally
from roaddet.formats.images import is_image, read_header

_PROBLEMS_SHOWN = 20


def has_class_folders(path: Path) -> bool:
    """Whether it is a folder without boxes in any format."""
    if not path.is_dir():
        return False
    try:
        LabelFinder(list_dataset(path), None, Tally()).find()
    except UserError as error:
        return isinstance(error, NoLabels)
    return False


def part_folders(folder: Path) -> dict[str, Path]:
    """Its `train`, `val` and `test`, if the class folders lie within those."""
    children = _subfolders(folder) if folder.is_dir() else []
    parts = {part: child for child in children if (part := _part_of(child.name)) and _subfolders(child)}
    return parts if "train" in parts or len(parts) == len(children) else {}


def _part_of(name: str) -> str | None:
    """Also of names such as `Training` and `seg_test`."""
    match = re.search(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])", name.lower())
    return match[1] if match else None


def read_class_folders(folder: Path, parts: Sequence[str] = ()) -> Dataset:
    """Of a folder that has `parts`, only those."""
    folder, tally = absolute_path(folder), Tally()
    known = part_folders(folder)
    homes = [known[part] for part in parts or known if part in known] if known else [folder]
    if not homes:
        raise UserError(f"{folder} has no {' or '.join(parts)} folder. Name the one to use.")
    for other in _subfolders(folder) if known else []:
        if other not in known.values():
            tally.add("folders left out, as they are not train, val or test", other.name)
    examples = []
    for home in homes:
        for image in sorted(filter(is_image, home.glob("[!.]*"))):
            tally.add("images left out, in no class's folder", image.name)
        for class_folder in _subfolders(home):
            examples += [(class_folder.name, image) for image in _images_of(class_folder, tally)]
    if not examples:
        raise UserError(f"{folder} has neither labels with boxes nor a folder of images for each class.")
    found = in_order([name for name, _ in examples])
    records: list[Record] = []
    broken = Tally(broken=[])
    for name, image in examples:
        with broken.reading():
            size, label = read_header(image).upright_size, np.array([found.index(name)])
            whole = np.array([[0.0, 0.0, *size]])
            records.append(Patch(whole, label, found, image.relative_to(folder).as_posix(), image, *size))
    if problems := broken.broken:
        more = f"\nAnd {len(problems) - _PROBLEMS_SHOWN:,} more." * (len(problems) > _PROBLEMS_SHOWN)
        raise UserError("\n".join(problems[:_PROBLEMS_SHOWN]) + more)
    return Dataset(folder, records, found, tally)


def _subfolders(folder: Path) -> list[Path]:
    """Not a run that was put among its data."""
    children = (child for child in folder.glob("[!.]*") if child.is_dir() and child.name != "__MACOSX")
    return sorted(child for child in children if not (child / "config.yaml").exists())


def _images_of(class_folder: Path, tally: Tally) -> list[Path]:
    files = list_files(class_folder)
    images, videos = list(filter(is_image, files)), list(filter(is_video, files))
    if not images:
        advice = (
            "`roaddet convert format=frames` takes frames from its videos" if videos else "Fill or remove it"
        )
        raise UserError(f"The class folder {class_folder} holds no image. {advice}.")
    for video in videos:
        tally.add("videos left out; `roaddet convert format=frames` takes their frames", video.name)
    return images
