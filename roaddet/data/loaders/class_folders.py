"""A data set for a classifier, with a folder for each class."""

from collections.abc import Iterable, Sequence
from itertools import compress, filterfalse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Patch
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.layout.walking import Walk, list_files
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders.base import Source
from roaddet.data.loaders.table import LOADERS, NoLabels, read_folder
from roaddet.data.splits.named import Splits, choose, passed_over, settle
from roaddet.formats.images import is_image, is_video, read_header
from roaddet.formats.split_names import TEST, TRAIN, TRAINVAL, split_named, splits_among

_PROBLEMS_SHOWN = 20


class _Example(NamedTuple):
    label: str
    image: Path
    splits: Splits


def has_class_folders(path: Path) -> bool:
    """Tell whether it is a folder without boxes in any format."""
    if not path.is_dir():
        return False
    try:
        read_folder(Source(path, LOADERS))
    except UserError as error:
        return isinstance(error, NoLabels)
    return False


def read_class_folders(folder: Path, splits: Sequence[str] = ()) -> Dataset:
    """Read the given `splits`, or all. They may lie above the classes or within each."""
    given, folder, load_report = folder, absolute_path(folder), LoadReport()
    children = _unwrapped(_subfolders(folder))
    homes = _split_folders(children)
    others = [child for child in children if child not in homes]
    if others and {TRAIN, TRAINVAL}.isdisjoint(homes.values()):
        classes, tops = [(child, "") for child in others], [folder, *homes]
    else:
        classes, tops = [], list(homes)
        for other in others:
            load_report.add("folders left out, as they are not train, val or test", other.name)
    classes += [(each, split) for home, split in homes.items() for each in _classes_of(home)]

    found = _examples_in(classes, load_report)
    are_taken = choose(given, [each.splits for each in found], splits, load_report, is_whole=len(tops) == 1)
    examples = list(compress(found, are_taken))
    if not examples:
        raise UserError(f"{folder} has neither labels with boxes nor a folder of images for each class.")
    taken = [each.splits for each in examples]
    unused = passed_over(splits, taken)
    for top in (top for top in tops if homes.get(top) not in unused):
        for image in filterfalse(Walk(folder).is_output, sorted(filter(is_image, top.glob("[!.]*")))):
            load_report.add("images left out, in no class's folder", image.name)
    patches = _patches(examples, folder)
    left_out = compress(found, (not is_taken for is_taken in are_taken))
    names = [each.image.relative_to(folder).as_posix() for each in left_out]
    return Dataset(folder, patches, patches[0].classes, load_report, splits=taken, other_splits=names)


def _examples_in(classes: Sequence[tuple[Path, str]], load_report: LoadReport) -> list[_Example]:
    """List the images of class folders. One that comes without a split may have a folder for each."""
    found = []
    for class_folder, split in classes:
        images = _images_of(class_folder, load_report)
        tops = {i: i.relative_to(class_folder).parts[0] for i in images if i.parent != class_folder}
        inner = splits_among(set(tops.values()))
        for image in images:
            own = split or inner.get(tops.get(image, ""))
            found.append(_Example(class_folder.name, image, frozenset([own] if own else [])))
    settled = settle([each.image.name for each in found], [each.splits for each in found], load_report)
    return [each._replace(splits=own) for each, own in zip(found, settled, strict=True) if own is not None]


def _patches(examples: Sequence[_Example], folder: Path) -> list[Patch]:
    """Return a patch of each whole image, or name the unreadable ones all at once."""
    classes, patches, problems = in_order([each.label for each in examples]), [], []
    for label, image, _ in examples:
        try:
            size = read_header(image).upright_size
        except UserError as error:
            problems.append(str(error))
            continue
        whole, labels = np.array([[0.0, 0.0, *size]]), np.array([classes.index(label)])
        patches.append(Patch(whole, labels, classes, image.relative_to(folder).as_posix(), image, *size))
    if problems:
        more = [f"And {len(problems) - _PROBLEMS_SHOWN:,} more."] if problems[_PROBLEMS_SHOWN:] else []
        raise UserError("\n".join(problems[:_PROBLEMS_SHOWN] + more))
    return patches


def _unwrapped(children: list[Path]) -> list[Path]:
    """Return `children` or, for a layout such as dataset/train/CLASS, those of the one folder."""
    inner = list(map(_classes_below_splits, children))
    if len(children) == 1 and inner[0] and not split_named(children[0].name):
        return _subfolders(children[0])
    if len(children) > 1 and len(shared := set.intersection(*inner)) > 1 and not _split_folders(children):
        raise UserError(
            f"The classes in {children[0].parent} could be {_listed(child.name for child in children)}, or "
            f"{_listed(shared)}. For the latter, give the folders as a list: [{children[0]},{children[1]}]. "
            "For the former, move the images up into the folders of their splits."
        )
    return children


def _classes_below_splits(folder: Path) -> set[str]:
    """Return the names of the folders within the folder's splits, unless images lie beside them."""
    homes = _split_folders(_subfolders(folder))
    training = [home for home, split in homes.items() if split in (TRAIN, TRAINVAL)]
    if any(is_image(path) for home in training for path in home.glob("[!.]*")):
        return set()
    return {each.name for home in training for each in _classes_of(home)}


def _classes_of(split_folder: Path) -> list[Path]:
    """Return its folders, looking through a repeated name as in seg_train/seg_train/CLASS."""
    folders = _subfolders(split_folder)
    if [each.name for each in folders] == [split_folder.name]:
        return _subfolders(folders[0]) or folders
    return folders


def _listed(names: Iterable[str]) -> str:
    return " and ".join(sorted(names)[:2])


def _split_folders(children: Sequence[Path]) -> dict[Path, str]:
    """Return the children that are splits, as a class may be called `train` or `valid` too."""
    names = {child.name for child in children}
    # A name with other words, such as test_patch, is a class unless it holds classes.
    named = splits_among(
        child.name
        for child in children
        if split_named(child.name) or not all(split_named(each.name) for each in _subfolders(child))
    )
    inside = {child: {each.name for each in _subfolders(child)} for child in children if child.name in named}
    if len(named) == len(children) or any(inside[c] and named[c.name] in (TRAIN, TRAINVAL) for c in inside):
        return {child: named[child.name] for child in inside}
    # Beside the classes, a split holds those classes again, or is an unsorted test set.
    return {
        child: named[child.name]
        for child, own in inside.items()
        if own & names or (named[child.name] == TEST and len(children) > 2)
    }


def _subfolders(folder: Path) -> list[Path]:
    return Walk(folder).subfolders(lambda file: is_image(file) or is_video(file))


def _images_of(class_folder: Path, load_report: LoadReport) -> list[Path]:
    files = list_files(class_folder)
    images, videos = list(filter(is_image, files)), list(filter(is_video, files))
    if not images:
        advice = (
            "`roaddet convert format=frames` takes frames from its videos" if videos else "Fill or remove it"
        )
        raise UserError(f"The class folder {class_folder} holds no image. {advice}.")
    for video in videos:
        load_report.add("videos left out; `roaddet convert format=frames` takes their frames", video.name)
    return images
