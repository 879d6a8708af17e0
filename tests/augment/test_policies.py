import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from roaddet.augment.pipeline import Augmentation
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.config.compose import CONF
from roaddet.core.errors import UserError
from roaddet.core.framing import Framing
from tests.helpers import bright_box_in

TABLES = {
    name: yaml.safe_load((CONF / f"augment/{name}.yaml").read_text())["policy"]
    for name in ("v0", "v1", "v2", "v3")
}
ROWS = [
    pytest.param(row, id=f"{name}-{n}")
    for name in ("v1", "v2", "v3")
    for n, row in enumerate(TABLES[name], 1)
]
seeds = st.integers(0, 2**32)


def moves_pixels(name):
    return name.startswith(("Translate", "Shear", "Flip"))


def with_white_box(box, size=(300, 240)):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    image.flags.writeable = False
    return Sample(image, np.array([box], float), np.array([2]))


def test_the_tables_keep_their_published_rows():
    assert {name: len(rows) for name, rows in TABLES.items()} == {"v0": 5, "v1": 20, "v2": 15, "v3": 15}
    assert TABLES["v0"] == TABLES["v1"][:5]
    assert TABLES["v1"][0] == [["TranslateX_BBox", 0.6, 4], ["Equalize", 0.8, 10]]
    assert (TABLES["v1"][4], TABLES["v3"][2]) == ([["Color", 1.0, 6]], [])


@given(
    seed=seeds,
    table=st.sampled_from(sorted(TABLES)),
    corner=st.tuples(st.integers(0, 200), st.integers(0, 140)),
    sides=st.tuples(st.integers(20, 100), st.integers(20, 100)),
)
def test_boxes_follow_pixels(seed, table, corner, sides):
    geometry = Policy([[(n, 1, m) for n, _, m in row if moves_pixels(n)] for row in TABLES[table]])
    augmentation = Augmentation(Framing((256, 384)), (0, 0, 0), geometry, flip=0.5, scale=(0.5, 2))
    result = augmentation(with_white_box([*corner, *np.add(corner, sides)]), np.random.default_rng(seed))
    assert result.image.shape == (256, 384, 3)
    white = bright_box_in(result.image)
    if not len(result.boxes):
        assert (result.image.min(axis=-1) > 200).sum() < 0.4 * np.prod(sides) * (2 * 256 / 240) ** 2
    elif white:
        assert result.labels.tolist() == [2]
        slack = (result.boxes[0] - white) * (-1, -1, 1, 1)
        assert slack.min() > -1.5  # the box holds all of its pixels
        # It is also tight, but for the hull of a sheared box whose corner was cut off.
        assert np.sort(slack)[1] < 3


@pytest.mark.parametrize("box_only", ["image", "boxes"])
@pytest.mark.parametrize("row", ROWS)
def test_no_row_rotates_or_transposes(row, box_only):
    """A rotation tilts level and upright stripes alike. A shear leaves one of them as they were."""
    policy = Policy([[(name, 3, magnitude) for name, _, magnitude in row]], box_only)
    upright = np.tile(np.repeat(np.uint8([20, 200]), 6), (300, 25))

    def tilt(stripes, seed):
        """Degrees between the image's strongest wave and the level axis."""
        sample = Sample(np.dstack([stripes] * 3), np.array([[0.0, 0, 300, 300]]), np.array([0]))
        spectrum = abs(np.fft.fft2(policy(sample, np.random.default_rng(seed)).image[..., 0]))
        down, across = np.meshgrid(*[abs(np.fft.fftfreq(300, 1 / 300))] * 2, indexing="ij")
        peak = (spectrum * (np.hypot(down, across) > 20)).argmax()
        return np.degrees(np.arctan2(down.flat[peak], across.flat[peak]))

    for seed in range(2):
        tilts = tilt(upright, seed), 90 - tilt(upright.T, seed)
        assert min(tilts) == 0
        assert max(tilts) < 18  # the steepest shear is 16.7 degrees


def test_an_operation_fires_with_its_probability_and_a_third_of_it_inside_boxes():
    sample = Sample(np.arange(48, dtype=np.uint8).reshape(4, 4, 3), np.array([[0.0, 0, 2, 4]]), np.array([0]))
    rng = np.random.default_rng(0)
    for box_only, share in (("image", 0.6), ("boxes", 0.2)):
        policy = Policy([[("Flip_Only_BBoxes", 0.6, 0)]], box_only)
        changed = [not np.array_equal(policy(sample, rng).image, sample.image) for _ in range(2000)]
        assert np.mean(changed) == pytest.approx(share, abs=0.03)


@given(seeds)
def test_the_original_box_only_form_changes_nothing_outside_boxes(seed):
    rng = np.random.default_rng(seed)
    sample = Sample(
        rng.integers(256, size=(120, 120, 3), dtype=np.uint8), np.array([[20.0, 30, 80, 70]]), np.array([0])
    )
    rows = [[(n, 3, m)] for row in TABLES["v1"] for n, _, m in row if n.endswith("_Only_BBoxes")]
    result = Policy(rows, "boxes")(sample, rng)
    changed = (result.image != sample.image).any(axis=-1)
    assert changed.sum() == changed[30:70, 20:80].sum() > 0
    assert np.array_equal(result.boxes, sample.boxes)


def test_a_flip_by_hand():
    flip = Augmentation(Framing((128, 128)), (0, 0, 0), Policy([]), flip=1, scale=(1, 1))
    result = flip(with_white_box([230, 100, 256, 150], (256, 256)), np.random.default_rng(0))
    assert result.boxes.tolist() == [bright_box_in(result.image)] == [[0, 50, 13, 75]]


@pytest.mark.parametrize(
    ("name", "message"), [("Rotate_BBox", "D00 into D10"), ("Colour", "Did you mean Color")]
)
def test_unknown_operations_are_refused(name, message):
    with pytest.raises(UserError, match=message):
        Policy([[(name, 1, 1)]])
