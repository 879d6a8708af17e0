import numpy as np
import pytest

from roaddet.core.framing import Framing
from roaddet.core.metadata import AnchorShapes
from roaddet.formats.box_table import read_sides
from roaddet.models.detection.anchors import STOCK, fit_anchors, measure_fit, sides_at_input
from tests.helpers import record

PAPER_D0 = ((0.6, 1.6), (0.8, 1.2), (1, 1), (1.2, 0.8), (1.5, 0.7), (1.9, 0.5), (2.5, 0.4))


def test_clear_clusters_are_found_as_width_and_height():
    sides = np.array([[10, 40]] * 5 + [[20, 80]] * 5 + [[90, 10]] * 3 + [[30, 30]] * 9, float)
    assert fit_anchors(sides, 3) == AnchorShapes(ratios=((0.5, 2), (1, 1), (3, 0.333)), scale=2.5)


def test_fewer_boxes_than_ratios():
    assert fit_anchors(np.array([[400.0, 100.0]]), 7).ratios == ((2, 0.5),) * 7


def test_boxes_are_measured_at_the_input_size():
    wide_frame = record(("D00", [0, 0, 400, 100]), size=(4000, 2000))
    assert sides_at_input([wide_frame], Framing((512, 512))).tolist() == [[51.2, 12.8]]


def test_the_fit_by_hand():
    fit = measure_fit(np.array([[32.0, 32.0], [16.0, 16.0]]), AnchorShapes(ratios=((1, 1),), scale=4))
    assert (fit.mean_best_iou, fit.coverage) == ((1 + 0.25) / 2, 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_our_seven_ratios_fit_rdd2020_at_least_as_well_as_the_papers(real_data, seed):
    sides = 512 * read_sides(real_data / "labels/rdd2020_train_boxes.csv")
    assert len(sides) == 25_046
    sides = sides[(sides > 0).all(axis=1)]
    ours = fit_anchors(sides, 7, seed)
    assert ours == fit_anchors(sides, 7, seed)

    def mean_shape_iou(ratios):
        shapes, ratios = sides / np.sqrt(sides.prod(axis=1, keepdims=True)), np.array(ratios)
        overlap = np.minimum(shapes[:, None], ratios).prod(axis=-1)
        return (overlap / (1 + ratios.prod(axis=1) - overlap)).max(axis=1).mean()

    assert mean_shape_iou(ours.ratios) > mean_shape_iou(PAPER_D0)
    paper = measure_fit(sides, AnchorShapes(ratios=PAPER_D0, scale=3))
    for anchors in (ours, AnchorShapes(ratios=ours.ratios, scale=3)):
        assert measure_fit(sides, anchors).mean_best_iou > paper.mean_best_iou
    assert paper.mean_best_iou > measure_fit(sides, STOCK).mean_best_iou
