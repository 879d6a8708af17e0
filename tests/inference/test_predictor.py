import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from torchvision.ops import batched_nms

from roaddet.core.errors import UserError
from roaddet.core.labelled import Detections
from roaddet.inference.nms import nms
from roaddet.inference.predictor import Predictor
from roaddet.report.drawing import draw_boxes
from tests.helpers import CLASSES, WhiteShapeFinder, dark_picture, found, objects_of, write, write_image

PREDICTOR = Predictor(WhiteShapeFinder({"D00": 0.9, "D10": 0.4}, thresholds={"D00": 0.5, "D10": 0.45}))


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


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("P", "a.png"), ("L", "a.jpg"), ("CMYK", "a.jpg")]
)
def test_every_kind_of_pixel_is_taken_as_rgb(tmp_path, mode, name):
    image = Image.fromarray(dark_picture((256, 128), (16, 32, 64, 96))).convert(mode)
    image.save(tmp_path / name)
    results = PREDICTOR.predict_many([image, tmp_path / name])
    assert [each.boxes.tolist() for each in results] == [[[16, 32, 64, 96]]] * 2


def test_a_large_jpeg_that_is_decoded_small_gives_its_true_size(tmp_path):
    path = write_image(tmp_path / "a.jpg", (4041, 2035), (1000, 500, 3000, 1500), orientation=6)
    (result,) = PREDICTOR.stream([path])
    assert (result.width, result.height) == (2035, 4041)
    np.testing.assert_allclose(result.found.boxes, [[535, 1000, 1535, 3000]], atol=17)


def test_a_stream_reads_only_a_little_ahead_and_copes_with_a_reused_array():
    given = []

    def frames():
        buffer = dark_picture((256, 128))
        for left in range(200):
            buffer[:] = dark_picture((256, 128), (left, 0, left + 9, 9))
            given.append(left)
            yield buffer

    for left, detections in enumerate(PREDICTOR.predict_many(frames())):
        assert detections.boxes[0, 0] == left
        assert len(given) - left <= 8
    assert left == 199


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
    assert objects_of(nms(candidates, 100, 100)) == [("D00", [0, 90, 20, 100])]


@given(st.integers(0, 2**32), st.integers(0, 400))
def test_suppression_equals_torchvisions(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 40, (count, 2))]).round(2)
    scores, labels = (1 + rng.permutation(count)) / 500, rng.integers(4, size=count)
    expected = batched_nms(*map(torch.from_numpy, (boxes, scores, labels)), 0.5)[:100].numpy()
    assert (
        nms(Detections(boxes, labels, CLASSES, scores), 100, 100).boxes.tolist() == boxes[expected].tolist()
    )


def test_pil_images_may_be_moved_on_or_closed_once_they_are_handed_over(tmp_path):
    pages = [Image.fromarray(dark_picture((256, 128), (left, 0, left + 9, 9))) for left in range(8)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])

    def frames():
        with Image.open(tmp_path / "a.tif") as image:
            yield from ImageSequence.Iterator(image)

    assert [each.boxes[0, 0] for each in PREDICTOR.predict_many(frames())] == list(range(8))
