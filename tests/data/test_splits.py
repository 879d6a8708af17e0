from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roaddet.core.errors import UserError
from roaddet.data.dataset import Dataset
from roaddet.data.splits.seeded import fold, leave_out_country, split, subsample
from tests.helpers import CLASSES, record

BOX = [0, 0, 9, 9]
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


def of_two_countries():
    """400 images. One class is in 10 of them, and one country in 40."""
    objects = [[("D40", BOX)] if n % 40 == 1 else [("D00", BOX)] * (n % 3) for n in range(400)]
    names = [f"{'Czech' if n < 40 else 'China_Drone'}_{n}.jpg" for n in range(400)]
    return Dataset(
        Path(), [record(*each, name=name) for each, name in zip(objects, names, strict=True)], CLASSES
    )


@given(seed=st.integers(0, 2**32 - 1), group_size=st.integers(1, 3))
@settings(max_examples=10)
def test_folds_share_out_rare_classes_and_countries_and_splits_no_group(seed, group_size):
    dataset, groups = of_two_countries(), np.arange(400) // group_size
    held_out = [fold(dataset, number, 5, seed, groups)[1] for number in range(5)]
    assert sorted(name for part in held_out for name in names(part)) == sorted(names(dataset))
    for part in held_out:
        assert part.box_counts()["D40"] == 2
        assert abs(sum("Czech" in name for name in names(part)) - 8) <= 3
        assert abs(len(part.records) - 80) <= 8
        is_inside = np.isin([r.name for r in dataset.records], list(names(part)))
        assert not set(groups[is_inside]) & set(groups[~is_inside])


def test_a_country_is_left_out_whole():
    assert [len(part.records) for part in leave_out_country(of_two_countries(), "china")] == [40, 360]
    with pytest.raises(UserError, match=r"from China_Drone, Czech\. Did you mean Czech"):
        leave_out_country(of_two_countries(), "Chech")


def test_two_damaged_images_fall_on_two_sides_however_small_the_share():
    dataset = DATASET.with_records(DATASET.records[:10])
    assert [part.box_counts()["D00"] for part in split(dataset, 0.01, seed=0)] == [1, 1]
