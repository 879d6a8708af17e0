"""Which split each image of a data set is in, by the files that list it and by its folder."""

from collections.abc import Collection, Sequence
from pathlib import Path

from roaddet.data.layout.listing import Listing
from roaddet.data.loaders.base import Candidate, Source
from roaddet.data.splits.lists import SplitLists
from roaddet.data.splits.named import Splits, main_split, settle
from roaddet.formats.split_names import TEST, TRAIN, VAL, splits_of_folders


def assign_splits(
    source: Source, found: Sequence[Candidate], by_folders: bool
) -> list[tuple[Candidate, Splits]]:
    """Return the images to keep, each with its splits. What a file states overrules a folder's name."""
    lists, load_report = source.split_lists or SplitLists(), source.load_report
    parents = [each.file.parent for each in found]
    of_folder = _splits_by_folder(source.listing, parents)
    of_file = splits_of_folders({each.listed_in for each in found})
    stated = [{of_file[each.listed_in], *lists.splits.get(each.file, ())} - {None} for each in found]
    # CVAT calls whatever it exports `train`, unless it is told otherwise.
    says_only_train = set().union(*stated) == {TRAIN}

    kept: list[Candidate] = []
    splits: list[Splits] = []
    positions: dict[Path, int] = {}
    for candidate, parent, named in zip(found, parents, stated, strict=True):
        by_folder = of_folder[parent] if by_folders else None
        is_held_out = by_folder in (VAL, TEST)
        if not named and not is_held_out and lists.leaves_out(candidate.file):
            load_report.add("images left out, as no split lists them", candidate.file.name)
            continue
        is_overruled = not named or (says_only_train and is_held_out)
        own = frozenset(filter(None, [by_folder] if is_overruled else named))
        position = positions.setdefault(candidate.file, len(kept)) if candidate.has_image else len(kept)
        # An image may come twice because trainval.json or all.json lists it as well as train.json.
        if position < len(kept) and of_file[kept[position].listed_in] != of_file[candidate.listed_in]:
            splits[position] |= own
        else:
            kept.append(candidate)
            splits.append(own)
    settled = settle([each.file.name for each in kept], splits, load_report)
    return [(candidate, own) for candidate, own in zip(kept, settled, strict=True) if own is not None]


def report_unlabelled(source: Source, found: Sequence[Candidate], passed_over: Collection[str]) -> None:
    """Count the images that have no labels, but for those in the splits that are `passed_over`."""
    listing, images, lists = source.listing, source.unclaimed(), source.split_lists or SplitLists()
    if images and passed_over:
        of_folder = _splits_by_folder(listing, [each.file.parent for each in found])

        def split_of(image: Path) -> str:
            stated = [of_folder[image.parent], *lists.splits.get(image, ())]
            return main_split(frozenset(filter(None, stated))) or TRAIN

        images = [image for image in images if split_of(image) not in passed_over]
    for image in images:
        source.load_report.add("images left out, no labels found", image.name)


def _splits_by_folder(listing: Listing, more: Sequence[Path]) -> dict[Path, str | None]:
    """Return the split that the name gives to each folder of images, and to `more` folders."""
    folders = {*listing.images_by_folder, *more}
    names = {folder: tuple(filter(None, listing.name_of(folder).split("/"))) for folder in folders}
    splits = splits_of_folders(names.values())
    return {folder: splits[name] for folder, name in names.items()}
