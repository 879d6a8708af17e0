import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roaddet.core.framing import ALL_ROWS, Framing, row_profile
from roaddet.inference.images import DecodedImage
from roaddet.inference.predictor import Predictor, detector_input
from roaddet.inference.views import ViewOptions
from tests.helpers import WhiteShapeFinder, bright_box_in
from tests.windscreen import HIGH_ROAD, LOW_ROAD, frame, viewpoint

FINDER = WhiteShapeFinder({"D00": 0.9}, (128, 256), viewpoints=[viewpoint()])


def windows(pixels, **options):
    image = DecodedImage(pixels, pixels.shape[1], pixels.shape[0])
    (view,) = ViewOptions(**options).views(image, FINDER.metadata)
    return view.whole.corners, view.tiled and view.tiled.corners


def test_a_known_viewpoint_takes_one_window_on_its_road_and_any_other_takes_strips_too():
    assert windows(frame(50)) == ([(0, 128)], None)
    for road in (HIGH_ROAD, (0.5, 0.8), None):
        assert windows(frame(50, road)) == ([(0, 0)], [(0, 0), (0, 64), (0, 128)])


def test_a_sliver_is_enlarged_to_at_most_sixteen_windows():
    _, strips = windows(np.zeros((3000, 2, 3), np.uint8))
    assert (len(strips), strips[-1]) == (20, (0, 15 * 128))


def test_tiles_cover_only_the_road():
    _, tiles = windows(frame(50, size=(512, 512)), tile=256)
    assert tiles == [(left, top) for top in (307, 333) for left in (0, 128, 256)]


@pytest.mark.parametrize("tta", [False, True])
@pytest.mark.parametrize("size", [(256, 256), (1024, 768), (250, 400)])
@pytest.mark.parametrize(("road", "top"), [(LOW_ROAD, 0.7), (HIGH_ROAD, 0.2), (None, 0.02), (None, 0.88)])
def test_boxes_come_back_in_the_images_own_pixels_wherever_the_road_is(road, top, size, tta):
    box = [size[0] // 4, round(top * size[1]), size[0] // 2, round((top + 0.1) * size[1])]
    found = Predictor(FINDER, view_options=ViewOptions(tta)).predict(frame(50, road, [box], size))
    np.testing.assert_allclose(found.boxes, [box], atol=max(size) / 100)


def test_a_crack_through_several_strips_is_one_box():
    found = Predictor(FINDER).predict(frame(50, None, [(100, 10, 110, 250)]))
    np.testing.assert_allclose(found.boxes, [(100, 10, 110, 250)], atol=1)


def test_exports_are_checked_and_calibrated_on_the_road():
    pixels = detector_input(frame(50, boxes=[(10, 180, 30, 200)]), FINDER.metadata)
    assert bright_box_in(pixels) == [10, 52, 30, 72]


@given(st.integers(0, 2**32), st.integers(200, 900), st.integers(200, 900), st.floats(0.5, 1.5))
def test_resolution_exposure_and_mirroring_keep_the_profile(seed, width, height, gain):
    pixels = frame(seed)
    changed = cv2.convertScaleAbs(cv2.resize(pixels[:, ::-1], (width, height)), alpha=gain)
    assert row_profile(changed) @ row_profile(pixels) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (300, 400)])
@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_blank_image_is_no_known_viewpoint(shape, level):
    assert Framing.of(FINDER.metadata).road_rows(np.full((*shape, 3), level, np.uint8)) == ALL_ROWS
