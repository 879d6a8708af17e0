import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from roaddet.augment.pipeline import Augmentation
from roaddet.augment.policy import Policy
from roaddet.augment.sample import Sample
from roaddet.core.framing import Framing
from tests.helpers import bright_box_in
from tests.windscreen import frame, viewpoint

COLOURS = np.uint8([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)])


def with_coloured_box(label):
    image = np.zeros((240, 300, 3), np.uint8)
    image[40:200, 50:260] = COLOURS[label]
    image.flags.writeable = False
    return Sample(image, np.array([[50.0, 40, 260, 200]]), np.array([label]))


@given(st.integers(0, 2**32))
def test_in_a_mosaic_each_box_lies_on_its_own_images_pixels(seed):
    augmentation = Augmentation(Framing((256, 384)), (0, 0, 0), Policy([]), 0.5, (0.7, 1.3), mosaic=1)
    mosaic = augmentation(
        with_coloured_box(0), np.random.default_rng(seed), map(with_coloured_box, (1, 2, 3))
    )
    assert mosaic.image.shape == (256, 384, 3)
    assert len(mosaic.labels) == len(set(mosaic.labels)) > 0
    for box, label in zip(mosaic.boxes, mosaic.labels, strict=True):
        has_colour = ((mosaic.image > 127) == (COLOURS[label] > 0)) * 255
        np.testing.assert_allclose(bright_box_in(has_colour), box, atol=1)


def test_lighting_varies_within_its_limits_and_never_wraps_around():
    image = np.zeros((128, 128, 3), np.uint8)
    image[1], image[2] = 128, 255
    augmentation = Augmentation(Framing((128, 128)), (0, 0, 0), Policy([]), 0, (1, 1), lighting=0.25)
    sample, rng = Sample(image, np.zeros((0, 4)), np.zeros(0, int)), np.random.default_rng(0)
    black, grey, white = np.array([augmentation(sample, rng).image[:3, 0, 0] for _ in range(200)]).T
    assert 96 <= grey.min() < 100 < 156 < grey.max() <= 160
    assert (black.min(), white.max()) == (0, 255)
    assert black.max() <= 64 < 191 <= white.min()


def test_most_crops_of_a_known_viewpoint_hold_its_whole_road_at_full_width():
    box = [100, 160, 140, 225]
    augmentation = Augmentation(Framing((128, 256), (viewpoint(),)), (0, 0, 0), Policy([]), 0, (1, 1))
    sample, rng = (
        Sample(frame(50, boxes=[box]), np.array([box], float), np.array([0])),
        np.random.default_rng(0),
    )
    crops = [augmentation(sample, rng) for _ in range(300)]
    whole = [crop for crop in crops if (crop.boxes[:, 2:] - crop.boxes[:, :2]).tolist() == [[40, 65]]]
    assert 0.9 < len(whole) / len(crops) < 0.98
    assert all(bright_box_in(crop.image) == crop.boxes[0].tolist() for crop in whole)
