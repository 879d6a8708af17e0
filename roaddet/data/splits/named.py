"""The splits that a data set brings along: which image is in which, and which of them a command takes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import absolute_path
from roaddet.data.load_report import LoadReport
from roaddet.formats.split_names import SPLITS, TEST, TRAIN, TRAINVAL, VAL, parse_split_name

Splits = frozenset[str]  # of one image; several if it is listed more than once

FOR_SCORING = (VAL, TEST)  # test stands in where there is no val


def main_split(splits: Splits) -> str | None:
    """Return the split that an image is used in. One that is held out anywhere is never trained on."""
    return next((split for split in (VAL, TEST, TRAIN) if split in splits), None)


def settle(names: Sequence[str], stated: Sequence[Splits], load_report: LoadReport) -> list[Splits | None]:
    """Return the splits of the images with these file names as train, val and test. None leaves one out."""
    stated = list(stated)
    for held_out in (VAL, TEST):
        # `val` names the training images in many a data.yaml, as Ultralytics insists on the key.
        if all(held_out in splits for splits in stated if TRAIN in splits):
            stated = [splits - {held_out} if TRAIN in splits else splits for splits in stated]
    present = frozenset().union(*stated)
    if TRAINVAL not in present:
        return list(stated)
    originals = {name for name, splits in zip(names, stated, strict=True) if splits & {TRAIN, VAL}}
    settled: list[Splits | None] = []
    for name, splits in zip(names, stated, strict=True):
        if splits != {TRAINVAL}:
            settled.append(splits - {TRAINVAL})
        elif {TRAIN, VAL} <= present or name in originals:
            load_report.add("images of trainval left out, as train and val take its place", name)
            settled.append(None)
        else:
            settled.append(frozenset({TRAIN}))
    return settled


def choose(
    path: Path, splits: Sequence[Splits], wanted: Sequence[str], load_report: LoadReport, is_whole: bool
) -> list[bool]:
    """Return for each image whether its split is taken, and note the choice. If none is `wanted`, all are.

    An image in no split counts as train. `is_whole` says that a sole split is what the user asked for.
    """
    used_in = [main_split(each) for each in splits]
    if not any(used_in):
        return [True] * len(splits)
    counts = Counter(split or TRAIN for split in used_in)
    taken = [split for split in SPLITS if split in counts and (split in wanted or not wanted)]
    if wanted and VAL in taken and TEST in taken:
        taken.remove(TEST)
    if TEST in counts and path.is_dir():  # a folder that merely holds a test set does not ask for it
        is_whole &= any(parse_split_name(name)[0] == TEST for name in absolute_path(path).parts[-3:])
    if len(counts) == 1 and (is_whole or TRAIN not in wanted):
        taken = list(counts)
    elif not taken or (TRAIN in wanted and TRAIN not in taken):
        raise UserError(
            f"{path} has no `{wanted[0]}` images with labels, only {_listed(counts, counts)}. "
            "To use those, give their own folder or label file."
        )
    remark = f"took {_listed(taken, counts)} of {path}"
    if unassigned := TRAIN in taken and used_in.count(None):
        remark += f", counting the {unassigned:,} in no split as train"
    if others := counts.keys() - taken:
        remark += f"; left out {_listed(others, counts)}"
    load_report.remarks.append(remark)
    return [(split or TRAIN) in taken for split in used_in]


def passed_over(wanted: Sequence[str], taken: Iterable[Splits]) -> set[str]:
    """Return the splits that a command has no use for, given those of the images that it took."""
    used = {main_split(own) or TRAIN for own in taken}
    needed = set(wanted or SPLITS) - ({TEST} if wanted and VAL in used else set())
    return set(SPLITS) - needed - used


def _listed(splits: Iterable[str], counts: Counter[str]) -> str:
    return " and ".join(f"{split} ({counts[split]:,})" for split in sorted(splits, key=SPLITS.index))
