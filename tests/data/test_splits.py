from pathlib import Path

from roaddet.data.dataset import Dataset
from roaddet.data.splits import split, subsample
from tests.helpers import CLASSES, record

DATASET = Dataset(
    Path(), [record(*[("D00", [0, 0, 9, 9])] * (n % 5 == 0), name=str(n)) for n in range(100)], CLASSES
)


def names(dataset):
    return {record.name for record in dataset.records}


def test_the_split_is_a_seeded_partition_with_damage_on_both_sides():
    train, val = split(DATASET, 0.1, seed=0)
    assert (len(train.records), len(val.records), val.box_counts()["D00"]) == (90, 10, 2)
    assert names(train) | names(val) == names(DATASET)
    assert names(split(DATASET, 0.1, seed=0)[1]) == names(val) != names(split(DATASET, 0.1, seed=1)[1])


def test_a_share_holds_the_smaller_ones():
    quarter, half = (names(subsample(DATASET, share, seed=3)) for share in (0.25, 0.5))
    assert (len(quarter), len(half)) == (25, 50)
    assert quarter < half
