import numpy as np
import pytest

from roaddet.augment.patches import PatchAugmentation, evidently_lack_direction
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from tests.helpers import dark_picture


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("negative", "positive"), True),
        (("crack", "No Crack"), True),
        (("Cracked", "Non-cracked"), True),
        (("D00", "undamaged"), False),
        (("north", "east"), False),
        (("縦", "横"), False),
        (("alligator", "longitudinal", "none"), False),
    ],
)
def test_quarter_turns_are_the_default_only_for_damaged_against_undamaged(classes, expected):
    assert evidently_lack_direction(classes) == expected


@pytest.mark.parametrize("turns", [False, True])
def test_a_crack_keeps_its_direction_without_quarter_turns(turns):
    sample = Sample(dark_picture((90, 60), (40, 0, 50, 60)), np.zeros((1, 4)), np.array([1]))
    augmentation = PatchAugmentation((48, 64), Policy([]), 0.5, turns, (0.9, 1.1), 0.1)
    results = [augmentation(sample, np.random.default_rng(seed)) for seed in range(20)]
    assert {(each.image.shape, each.labels[0]) for each in results} == {((48, 64, 3), 1)}
    assert {bool((each.image[..., 0] > 137).all(axis=0).any()) for each in results} == {True, not turns}
