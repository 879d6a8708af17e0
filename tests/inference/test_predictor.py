import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import batched_nms

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.inference.predictor import Predictor
from roaddet.inference.suppression import suppress
from roaddet.report.drawing import draw_boxes
from tests.helpers import CLASSES, bright_box_in, found, metadata, objects_of, write, write_image


class WhiteBoxFinder:
    """A runtime that sees the white box in its input, once as D00 and once, less surely, as D10."""

    metadata = metadata(image_size=(128, 256), thresholds={"D00": 0.5, "D10": 0.45})
    batch_size = 2

    def __call__(self, images):
        assert images.shape[1:] == (128, 256, 3)
        boxes = np.array([[bright_box_in(image, 137)] * 2 for image in images], np.float32)
        return boxes, np.tile(np.float32([0.9, 0.4]), (len(images), 1)), np.tile([0, 1], (len(images), 1))


PREDICTOR = Predictor(WhiteBoxFinder())


@pytest.mark.parametrize("size", [(1024, 256), (200, 512), (64, 64), (4040, 2035)])
def test_boxes_come_back_in_the_images_own_pixels(tmp_path, size):
    box = [size[0] // 4, size[1] // 8, size[0] // 2, size[1] // 2]
    detections = PREDICTOR.predict(write_image(tmp_path / "a.png", size, box))
    one_input_pixel = max(size[0] / 256, size[1] / 128)
    np.testing.assert_allclose(detections.boxes, [box], atol=one_input_pixel)


def test_a_rotated_photo_is_predicted_and_drawn_upright_from_any_source(tmp_path):
    path = write_image(tmp_path / "a.jpg", (96, 64), (8, 16, 40, 32), orientation=6)
    with Image.open(path) as photo:
        upright = np.asarray(photo)[::-1].swapaxes(0, 1)
        results = list(PREDICTOR.predict_many([path, str(path), photo, upright]))
    np.testing.assert_allclose(
        [detections.boxes[0] for detections in results], [[32, 8, 48, 40]] * 4, atol=0.8
    )
    drawn = draw_boxes(upright, results[0])
    assert (drawn[30, 32].tolist(), drawn[30, 40].tolist()) == ([0xE6, 0x9F, 0], upright[30, 40].tolist())


def test_stored_thresholds_apply_unless_one_is_given(tmp_path):
    path = write_image(tmp_path / "a.png", bright_box=(1, 1, 50, 50))
    assert [PREDICTOR.predict(path, t).names for t in (None, 0.4, 0.95)] == [["D00"], ["D00", "D10"], []]


def test_an_unreadable_image_keeps_its_place_in_a_stream(tmp_path):
    good, bad = write_image(tmp_path / "a.png", bright_box=(1, 1, 50, 50)), write(tmp_path / "b.jpg", "")
    results = PREDICTOR.stream([bad, good, bad, bad, good])
    assert [isinstance(result, UserError) for result in results] == [True, False, True, True, False]


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8)])
def test_an_array_of_another_kind_is_refused(array):
    with pytest.raises(UserError, match="uint8 RGB"):
        PREDICTOR.predict(array)


def test_candidates_in_the_padding_or_not_finite_are_dropped():
    candidates = found(
        ("D00", [-5, 90, 20, 130], 0.9),
        ("D00", [0, 100, 20, 130], 0.8),
        ("D10", [0, 0, np.nan, 9], 0.8),
        ("D20", [0, 0, 9, 9], np.nan),
        ("D40", [0, 0, 9, 9], 0.0009),
    )
    assert objects_of(suppress(candidates, 100, 100)) == [("D00", [0, 90, 20, 100])]


@given(st.integers(0, 2**32), st.integers(0, 400))
def test_suppression_equals_torchvisions(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 40, (count, 2))]).round(2)
    scores, labels = (1 + rng.permutation(count)) / 500, rng.integers(4, size=count)
    expected = batched_nms(*map(torch.from_numpy, (boxes, scores, labels)), 0.5)[:100].numpy()
    assert (
        suppress(Detections(boxes, labels, CLASSES, scores), 100, 100).boxes.tolist()
        == boxes[expected].tolist()
    )
