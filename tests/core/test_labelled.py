import numpy as np
import pytest

from roaddet.core.boxes import pairwise_iou
from roaddet.core.labelled import Detections
from tests.helpers import found, objects_of, record


def test_iou_by_hand():
    others = np.array([[5.0, 0, 15, 10], [0, 0, 10, 10], [10, 0, 20, 10], [8, 8, 2, 2], [3, 3, 3, 3]])
    assert pairwise_iou(np.array([[0.0, 0, 10, 10]]), others).tolist() == [[50 / 150, 1, 0, 0, 0]]


def test_classes_cross_by_name():
    renumbered = record(("D40", [0, 0, 1, 1]), ("D00", [0, 0, 2, 2]), ("D10", [0, 0, 3, 3])).with_classes(
        ["D10", "D40"]
    )
    assert objects_of(renumbered) == [("D40", [0, 0, 1, 1]), ("D10", [0, 0, 3, 3])]
    assert renumbered.labels.tolist() == [1, 0]


def test_thresholds_apply_per_class_and_include_their_value():
    detections = found(("D00", [0, 0, 1, 1], 0.3), ("D10", [0, 0, 1, 1], 0.3), ("D20", [0, 0, 1, 1], 0.01))
    assert detections.above({"D00": 0.3, "D10": 0.31}).names == ["D00", "D20"]


def test_mismatched_shapes_are_refused():
    with pytest.raises(ValueError, match="scores"):
        Detections(np.zeros((2, 4)), np.zeros(2, int), ("a",), np.zeros(3))
