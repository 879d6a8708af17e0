import pytest

from roaddet.formats.split_names import splits_among, splits_of_folders


@pytest.mark.parametrize(
    "splits",
    [
        {"traincrop": "train", "valcrop": "val", "testcrop": "test", "Valencia": None},
        {"VOCtrainval_11-May-2012": "trainval", "VOCtest_06-Nov-2007": "test"},
        {"RDDtrain": "train", "RDDtest": "test"},
        {"potholetrain": "train", "potholeval": "val", "pothole_test": "test"},
        {"pothole_train": None, "pothole_eval": "val", "dev_kit": None},
        {"train_day": "train", "val_day": "val", "eval_day": "test"},
        {"pothole_train": None, "holdout": "test"},
        {"roadtrain": None, "roadeval": "val"},
        {"train": "train", "vali": "val", "testnew": "test", "finaltest": "test", "tests": "test"},
        {"train": "train", "val_test": "test", "test_val": "test", "valtest": "test"},
        {"train": "train", "train_val_test": "test", "latest": None, "valley": None},
        {"roads": None, "val_test": "test"},
        {"train_street": "train", "test_highway": "test"},
        {"train_day": "train", "test_night": "test", "extra": None},
        {"Japan": None, "Czech": None, "Norway_test": "test"},
        {"drive1": None, "train_station": None, "test_track": None},
        {"Train Street": None, "Val Verde Road": None, "Main Street": None},
        {"valid": "val", "invalid": None},
        {"contest": None, "interval": None, "testimony": None},
    ],
    ids="+".join,
)
def test_the_splits_of_siblings(splits):
    """A name without a split is trained on."""
    assert splits_among(splits) == {name: split for name, split in splits.items() if split}


@pytest.mark.parametrize(
    "splits",
    [
        {"roads/test/a": "test", "roads/test/b": "test"},
        {"test/train/a": None},
        {"test/a": None, "test/val": "val"},
        {"train": "train", "val_test/val": "val", "val_test/test": "test", "test/train": "test"},
    ],
    ids="+".join,
)
def test_the_splits_of_a_tree(splits):
    folders = {tuple(name.split("/")): split for name, split in splits.items()}
    assert splits_of_folders(folders) == folders
