"""Which split each image of a data set is in, by the files that list it and by its folder."""

from collections.abc import Sequence
from pathlib import Path

from roaddet.data.layout.listing import Listing
from roaddet.data.load_report import LoadReport
from roaddet.data.loaders.sources import Candidate
from roaddet.data.splits.lists import SplitLists
from roaddet.data.splits.named import Splits, settle
from roaddet.formats.split_names import TEST, TRAIN, VAL, splits_of_folders


def assign_splits(
    listing: Listing,
    found: Sequence[Candidate],
    lists: SplitLists,
    load_report: LoadReport,
    by_folders: bool = True,
) -> list[tuple[Candidate, Splits]]:
    """Return the images to keep, each with its splits. What a file states overrules a folder's name."""
    parents = [each.file.parent for each in found]
    folders = {
        f: tuple(filter(None, listing.name_of(f).split("/"))) for f in {*listing.images_by_folder, *parents}
    }
    of_folder = splits_of_folders(folders.values())
    of_label_file = splits_of_folders({each.listed_in for each in found})
    stated = [{of_label_file[each.listed_in], *lists.splits.get(each.file, ())} - {None} for each in found]
    # CVAT calls whatever it exports `train`, unless it is told otherwise.
    says_only_train = set().union(*stated) == {TRAIN}

    kept: list[Candidate] = []
    splits: list[Splits] = []
    positions: dict[Path, int] = {}
    for candidate, parent, named in zip(found, parents, stated, strict=True):
        by_folder = of_folder[folders[parent]] if by_folders else None
        is_held_out = by_folder in (VAL, TEST)
        if not named and not is_held_out and lists.leaves_out(candidate.file):
            load_report.add("images left out, as no split lists them", candidate.file.name)
            continue
        own = frozenset(
            filter(None, named if named and not (says_only_train and is_held_out) else [by_folder])
        )
        position = positions.setdefault(candidate.file, len(kept)) if candidate.has_picture else len(kept)
        if position < len(kept) and _are_of_two_splits(kept[position], candidate, of_label_file):
            splits[position] |= own
        else:
            kept.append(candidate)
            splits.append(own)
    settled = settle([each.file.name for each in kept], splits, load_report)
    return [(candidate, own) for candidate, own in zip(kept, settled, strict=True) if own is not None]


def _are_of_two_splits(one: Candidate, other: Candidate, splits: dict[tuple[str, ...], str | None]) -> bool:
    """Whether a picture comes twice because trainval.json or all.json lists it as well as train.json."""
    return splits[one.listed_in] != splits[other.listed_in]
