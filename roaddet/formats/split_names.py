"""What the name of a folder, a label file or a subset says about its split."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

TRAIN, VAL, TEST, TRAINVAL = "train", "val", "test", "trainval"
SPLITS = (TRAIN, VAL, TEST)

_SPELLINGS = {
    TRAIN: "train|training|trn",
    VAL: "val|vali|valid|validations?|validate|validating|minival",
    TEST: "test|testing|testdev|tst|valtest|testval",
    TRAINVAL: "trainval|trainvalid|trainvalno",
}
# Words that tools and people put around a split's name, and that add nothing to it.
_FILLER = (
    "sets?|data|dataset|split|subset|part|list|files?|folder|obj|seg|instances|coco|voc|yolo|"
    "images?|imgs?|photos?|pictures?|frames?|labels?|annotations?|anns?|masks?|xmls?|txts?|jsons?"
)
_ANY_SPLIT = "|".join(f"(?P<{split}>{words})" for split, words in _SPELLINGS.items())
_SPLIT_WORD = re.compile(f"(?:{_FILLER})?(?:{_ANY_SPLIT})(?:{_FILLER})?")
_FILLER_WORD = re.compile(rf"{_FILLER}|\d+")
_WITHIN_A_WORD = re.compile("(trainval|training|train|validation|valid|val|testing|test)")
# These mean a split only beside a training set.
_HINTS = dict.fromkeys(["dev", "eval", "evaluation"], VAL) | dict.fromkeys(
    ["holdout", "heldout", "unseen"], TEST
)
_NOT_TESTS = frozenset({"latest", "contest", "protest", "fastest", "greatest", "shortest", "wettest"})
_PLACES = frozenset({"street", "avenue", "station", "track", "tracks", "crossing", "bridge", "depot", "yard"})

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
    splits, others = _mentions(words_of(name))
    return _one_of(splits), others


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Return the split of those siblings that have one. In doubt, a name is test rather than train."""
    loose = {name: _mentions(_loose_words(name)) for name in names}
    splits = _splits_as_words(loose)
    # Names that differ only in their split, such as `traincrop` and `testcrop`.
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name, (mentioned, others) in loose.items():
        if split := _one_of(mentioned):
            alike[others][name] = split
    for group in alike.values():
        if len(set(group.values())) > 1:
            splits |= group
    training_sets = {
        "".join(others)
        for name, (mentioned, others) in loose.items()
        if _one_of(mentioned) in (TRAIN, TRAINVAL) and (name in splits or _PLACES.isdisjoint(others))
    }
    if not training_sets:
        return splits
    has_val = VAL in splits.values()
    hinted = {
        spelling: TEST if has_val else split
        for hint, split in _HINTS.items()
        for stem in training_sets
        for spelling in (hint, stem + hint, hint + stem)
    }
    for name in loose.keys() - splits.keys():
        if split := TEST if TEST in loose[name][0] else hinted.get("".join(parse_split_name(name)[1])):
            splits[name] = split
    return splits


def splits_of_folders(folders: Iterable[Folder]) -> dict[Folder, str | None]:
    """Return the split of each folder of one tree.

    The outermost name decides, though a training set or a `val_test` may be divided further.
    What lies above all of the folders says nothing, unless it is `test` and holds no splits.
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
            split = named[folder[:depth]].get(folder[depth], split)
            if split in (VAL, TEST) and len(_mentions(words_of(folder[depth]))[0]) < 2:
                break
        return split

    splits = {folder: split_of(folder) for folder in folders}
    innermost = next(filter(None, map(split_named, reversed(top))), None)
    return dict.fromkeys(folders, TEST) if innermost == TEST and not any(splits.values()) else splits


def _splits_as_words(names: Iterable[str]) -> dict[str, str]:
    """Return the splits that names state in a word of their own.

    A name with other words counts beside another split, as `test_night` and `train_day` do together.
    It also counts beside those words alone, as `roads_test` does beside `roads`.
    One that ends in test, such as `Norway_test`, counts beside any name.
    """
    parsed = {name: parse_split_name(name) for name in names}
    unsplit = {others for split, others in parsed.values() if not split}
    # Among ordinary names, `Train Street` is no sign of splits.
    signs = {split for split, others in parsed.values() if not unsplit or _PLACES.isdisjoint(others)} - {None}
    splits = {}
    for name, (split, others) in parsed.items():
        ends_in_test = split == TEST and unsplit and words_of(name)[-1] == TEST
        is_beside_a_split = signs - {split} and (split in signs or split != TRAIN)
        if split and (not others or is_beside_a_split or others in unsplit or ends_in_test):
            splits[name] = split
    return splits


def _loose_words(name: str) -> list[str]:
    """Return the words of a name, with those such as `traincrop` taken apart."""
    words = words_of(name)
    if _mentions(words)[0]:
        return words
    parts = ([word] if word in _NOT_TESTS else _WITHIN_A_WORD.split(word) for word in words)
    return list(filter(None, chain.from_iterable(parts)))


def _mentions(words: Iterable[str]) -> tuple[set[str], tuple[str, ...]]:
    """Return the splits among `words`, and the other words apart from fillers and numbers."""
    splits, others = set(), []
    for word in words:
        if match := _SPLIT_WORD.fullmatch(word):
            splits.add(str(match.lastgroup))
        elif not _FILLER_WORD.fullmatch(word):
            others.append(word)
    return splits, tuple(others)


def _one_of(splits: set[str]) -> str | None:
    if splits == {TRAIN, VAL}:
        return TRAINVAL
    if splits == {VAL, TEST}:
        return TEST
    return next(iter(splits)) if len(splits) == 1 else None
