"""A data set for a classifier, with a folder for each class."""

from collections.abc import Iterable, Sequence
from itertools import compress, filterfalse
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.core.labelled import Patch, Record
from roaddet.data.dataset import Dataset, in_order
from roaddet.data.layout.walking import Walk, list_files
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders.base import Source
from roaddet.data.loaders.table import LOADERS, NoLabels, read_folder
from roaddet.data.splits.named import Splits, choose, passed_over, settle
from roaddet.formats.images import is_image, is_video, read_header
from roaddet.formats.split_names import TEST, TRAIN, TRAINVAL, split_named, splits_among

_PROBLEMS_SHOWN = 20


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
    if not {TRAIN, TRAINVAL}.isdisjoint(homes.values()) or len(homes) == len(children):
        for other in (child for child in children if child not in homes):
            load_report.add("folders left out, as they are not train, val or test", other.name)
        classes = [(each, split) for home, split in homes.items() for each in _classes_of(home)]
        tops = list(homes)
    else:
        classes = [(child, "") for child in children if child not in homes]
        classes += [(each, split) for home, split in homes.items() for each in _classes_of(home)]
        tops = [folder, *homes]

    listed: list[tuple[str, Path, Splits]] = []
    for class_folder, split in classes:
        images = _images_of(class_folder, load_report)
        inner = (
            {}
            if split
            else splits_among(
                {i.relative_to(class_folder).parts[0] for i in images if i.parent != class_folder}
            )
        )
        for image in images:
            own = split or inner.get(image.relative_to(class_folder).parts[0])
            listed.append((class_folder.name, image, frozenset([own] if own else [])))
    settled = settle([image.name for _, image, _ in listed], [own for *_, own in listed], load_report)
    listed = [
        (name, image, own) for (name, image, _), own in zip(listed, settled, strict=True) if own is not None
    ]
    are_taken = choose(given, [own for *_, own in listed], splits, load_report, is_whole=len(tops) == 1)
    examples = list(compress(listed, are_taken))
    if not examples:
        raise UserError(f"{folder} has neither labels with boxes nor a folder of images for each class.")
    unused = passed_over(splits, [own for *_, own in examples])
    for top in (top for top in tops if homes.get(top) not in unused):
        for image in filterfalse(Walk(folder).is_output, sorted(filter(is_image, top.glob("[!.]*")))):
            load_report.add("images left out, in no class's folder", image.name)
    found = in_order([name for name, *_ in examples])
    records: list[Record] = []
    broken = LoadReport(broken=[])
    for name, image, _ in examples:
        with broken.reading():
            size, label = read_header(image).upright_size, np.array([found.index(name)])
            whole = np.array([[0.0, 0.0, *size]])
            records.append(Patch(whole, label, found, image.relative_to(folder).as_posix(), image, *size))
    if problems := broken.broken:
        more = [f"And {len(problems) - _PROBLEMS_SHOWN:,} more."] if problems[_PROBLEMS_SHOWN:] else []
        raise UserError("\n".join(problems[:_PROBLEMS_SHOWN] + more))
    others = [
        i.relative_to(folder).as_posix()
        for (_, i, _), taken in zip(listed, are_taken, strict=True)
        if not taken
    ]
    return Dataset(
        folder, records, found, load_report, splits=[own for *_, own in examples], other_splits=others
    )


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
