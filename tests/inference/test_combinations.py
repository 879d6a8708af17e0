"""Test-time augmentation, ensembles and tiles."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roaddet.core.errors import UserError
from roaddet.inference.box_fusion import weighted_box_fusion
from roaddet.inference.predictor import Predictor
from roaddet.inference.tile_merging import merge_tiles
from roaddet.inference.views import ViewOptions
from tests.helpers import WhiteShapeFinder, bright_box_in, dark_picture, found, objects_of


def test_fusion_by_hand_across_different_class_lists():
    first = found(("D00", [0, 0, 100, 10], 0.9), ("D10", [0, 50, 9, 59], 0.8), classes=("D00", "D10"))
    second = found(
        ("D00", [20, 0, 120, 10], 0.3), ("D40", [0, 0, 100, 10], 0.6), classes=("D40", "D10", "D00")
    )
    fused = weighted_box_fusion([first, second], ("D00", "D10", "D40")).best()
    assert dict(zip(fused.names, fused.scores, strict=True)) == pytest.approx(
        {"D00": 0.6, "D40": 0.6, "D10": 0.4}
    )
    assert dict(objects_of(fused))["D00"] == [5, 0, 105, 10]


def test_a_view_votes_once_for_a_box():
    leader = found(("D00", [0, 0, 100, 10], 0.8))
    halves = found(("D00", [0, 0, 60, 10], 0.6), ("D00", [40, 0, 100, 10], 0.4))
    assert weighted_box_fusion([leader, halves], leader.classes).scores == pytest.approx([0.7])


def test_an_ensemble_crosses_input_sizes_and_classes_by_name():
    small = WhiteShapeFinder({"D00": 0.9, "D10": 0.2}, (128, 128), thresholds={"D00": 0.2, "D10": 0.1})
    large = WhiteShapeFinder({"x": 0.7, "D00": 0.3}, (256, 256), shift=4, thresholds={"D00": 0.4})
    predictor = Predictor(small, large)
    detections = predictor.predict(dark_picture((512, 256), (64, 32, 320, 160)))
    assert predictor.thresholds() == pytest.approx({"D00": 0.3, "D10": 0.1, "x": 0.5})
    assert objects_of(detections) == [
        ("x", [72, 40, 328, 168]),
        ("D00", [66, 34, 322, 162]),
        ("D10", [64, 32, 320, 160]),
    ]
    assert detections.scores.tolist() == [0.7, 0.6, 0.2]


@pytest.mark.parametrize("tta", ["flip", True])
@pytest.mark.parametrize("size", [(300, 400), (1000, 300)])
def test_every_augmented_view_lands_on_the_same_box(tta, size):
    predictor = Predictor(WhiteShapeFinder({"D00": 0.9}), view_options=ViewOptions(tta))
    detections = predictor.predict(dark_picture(size, (20, 40, 120, 200)))
    assert detections.scores.tolist() == [0.9]
    np.testing.assert_allclose(detections.boxes, [[20, 40, 120, 200]], atol=2)


@given(st.integers(0, 2**32))
def test_a_thin_crack_at_any_angle_is_one_box_across_all_seams(seed):
    rng = np.random.default_rng(seed)
    image = dark_picture((1010, 510))
    start, end = rng.integers(5, (1005, 505), (2, 2)).tolist()
    cv2.line(image, start, end, (255, 255, 255), 1)  # too thin to show in the whole view
    view_options = ViewOptions(tta=["flip", False][seed % 2], tile=128)
    detections = Predictor(WhiteShapeFinder({"D00": 0.9}, (128, 128)), view_options=view_options).predict(
        image
    )
    assert objects_of(detections) == [("D00", bright_box_in(image))]


def test_tiles_keep_neighbouring_cracks_apart_on_a_norwegian_frame():
    cracks = [
        [100, 1000, 3900, 1004],
        [100, 1030, 3900, 1034],
        [2000, 50, 2004, 900],
        [4030, 2025, 4034, 2029],
    ]
    image = dark_picture((4040, 2035), *cracks)
    model = WhiteShapeFinder({"D00": 0.9}, (384, 384), training_scale=0.5)
    assert len(Predictor(model).predict(image)) == 0
    boxes = Predictor(model, view_options=ViewOptions(tile=True)).predict(image).boxes
    np.testing.assert_allclose(sorted(boxes.tolist()), sorted(cracks), atol=2)


def test_a_sure_box_is_not_joined_to_a_weak_one_or_another_class():
    left = found(("D00", [10, 10, 100, 20], 0.9), ("D10", [10, 50, 100, 60], 0.9))
    right = found(("D00", [80, 10, 170, 20], 0.1), ("D20", [80, 50, 170, 60], 0.9))
    joined = merge_tiles([left, right], np.array([[0, 0, 100, 100], [80, 0, 180, 100]]))
    assert objects_of(joined) == objects_of(left) + objects_of(right)


def test_small_images_are_not_tiled_and_too_many_tiles_are_refused():
    model = WhiteShapeFinder({"D00": 0.9}, (384, 384), training_scale=0.75)
    assert ViewOptions(tile=True).largest_scale(600, 600, model.metadata) == 384 / 600
    assert ViewOptions(tile=True).largest_scale(4040, 2035, model.metadata) == 0.75
    with pytest.raises(UserError, match="3,160 tiles"):
        ViewOptions(tile=64).largest_scale(4040, 2035, model.metadata)
