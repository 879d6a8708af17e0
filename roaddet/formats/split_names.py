"""What the name of a folder, a label file or a subset says about its split."""

import re
from collections import defaultdict
from collections.abc import Iterable

TRAIN, VAL, TEST, TRAINVAL = "train", "val", "test", "trainval"
SPLITS = (TRAIN, VAL, TEST)

_SPELLINGS = {
    TRAIN: "train|training|trn",
    VAL: "val|valid|validation|validate|validating|minival",
    TEST: "test|testing|testdev|tst",
    TRAINVAL: "trainval|trainvalid|trainvalno",
}
# Words that tools and people put around a split's name, and that add nothing to it.
_FILLER = (
    "sets?|data|dataset|split|subset|part|list|files?|folder|obj|seg|instances|coco|voc|yolo|"
    "images?|imgs?|photos?|pictures?|frames?|labels?|annotations?|anns?|masks?|xmls?|txts?|jsons?"
)
_SPLIT_WORD = re.compile(
    "(?:{})(?:{})?".format("|".join(f"(?P<{split}>{words})" for split, words in _SPELLINGS.items()), _FILLER)
)
_FILLER_WORD = re.compile(rf"{_FILLER}|\d+")
# These mean a split only beside a training set.
_HINTS = {"dev": VAL, "eval": VAL, "evaluation": VAL, "holdout": TEST, "heldout": TEST, "tests": TEST}

Folder = tuple[str, ...]


def words_of(name: str) -> list[str]:
    """Return the lower-case words and numbers of a name such as `obj_Test_data` or `trainSet2017`."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_named(name: str) -> str | None:
    """Return the split of a name that says nothing else: `Validation` or `test_set`, not `train_station`."""
    split, others = parse_split_name(name)
    return None if others else split


def parse_split_name(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Return the split that a name mentions, and its other words apart from fillers and numbers."""
    splits, others = set(), []
    for word in words_of(name):
        if match := _SPLIT_WORD.fullmatch(word):
            splits.add(match.lastgroup)
        elif not _FILLER_WORD.fullmatch(word):
            others.append(word)
    if splits == {TRAIN, VAL}:
        splits = {TRAINVAL}
    return splits.pop() if len(splits) == 1 else None, tuple(others)


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Return the split of those siblings that have one.

    A name with other words counts beside another split, as `test_night` and `train_day` do together.
    It also counts beside those words alone, as `roads_test` does beside `roads`.
    """
    parsed = {name: parse_split_name(name) for name in names}
    mentioned = {split for split, _ in parsed.values() if split}
    plain = {split for split, others in parsed.values() if not others}
    unsplit = {others for split, others in parsed.values() if not split}
    has_train, splits = bool(plain & {TRAIN, TRAINVAL}), {}
    for name, (split, others) in parsed.items():
        if split and (not others or len(mentioned) > 1 or others in unsplit):
            splits[name] = split
        elif has_train and (hint := _HINTS.get("".join(others))):
            splits[name] = split or (TEST if VAL in plain else hint)
    return splits


def splits_of_folders(folders: Iterable[Folder]) -> dict[Folder, str | None]:
    """Return the split of each folder of one tree. What lies above all of them says nothing.

    The outermost name decides, though a training set may be divided further.
    """
    folders = set(folders)
    children = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    named = {parent: splits_among(names) for parent, names in children.items()}
    top: Folder = ()
    while top not in folders and len(children[top]) == 1:
        top += tuple(children[top])

    def split_of(folder: Folder) -> str | None:
        split = None
        for depth in range(len(top), len(folder)):
            if split in (None, TRAIN, TRAINVAL):
                split = named[folder[:depth]].get(folder[depth], split)
        return split

    return {folder: split_of(folder) for folder in folders}
