from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roaddet.metrics import intervals
from roaddet.metrics.analysis import analyse, confusion, f1_curve, precision_recall_curve
from roaddet.metrics.matching import match_all
from roaddet.metrics.mistakes import find_mistakes
from roaddet.metrics.scoring import score
from tests.helpers import CLASSES, found, record

LONG, TOP, BOTTOM = [100, 0, 140, 300], [100, 0, 140, 140], [100, 160, 140, 300]
SQUARE, ELSEWHERE = [200, 200, 400, 400], [400, 450, 500, 550]


@pytest.mark.parametrize(
    ("targets", "boxes", "expected"),
    [
        ([("D00", LONG)], [("D00", LONG)], []),
        ([("D00", TOP), ("D00", BOTTOM)], [("D00", LONG)], [("merged", (0,), (0, 1))]),
        (
            [("D00", [100, 0, 140, 200]), ("D00", [100, 220, 140, 300])],
            [("D00", LONG)],
            [("merged", (), (1,))],
        ),
        ([("D00", LONG)], [("D00", TOP), ("D00", BOTTOM)], [("split", (0, 1), (0,))]),
        ([("D00", LONG)], [("D00", [100, 0, 140, 160]), ("D00", BOTTOM)], [("split", (1,), ())]),
        ([("D00", LONG)], [("D00", TOP)], [("loose", (0,), (0,))]),
        ([("D00", LONG)], [("D00", LONG), ("D00", [100, 0, 140, 200])], [("duplicate", (1,), ())]),
        ([("D00", LONG)], [("D00", LONG), ("D00", TOP)], [("duplicate", (1,), ())]),
        ([("D00", SQUARE)], [("D10", SQUARE)], [("diagonal_swap", (0,), (0,))]),
        ([("D00", LONG)], [("D10", LONG)], [("wrong_class", (0,), (0,))]),
        ([("D00", SQUARE)], [("D20", SQUARE), ("D00", SQUARE)], [("wrong_class", (0,), ())]),
        ([], [("D00", ELSEWHERE), ("D00", LONG)], [("left_out_label", (0,), ()), ("background", (1,), ())]),
        (
            [("D40", [0, 0, 37, 37]), ("D40", [0, 0, 38, 38])],
            [],
            [("missed_small", (), (0,)), ("missed", (), (1,))],
        ),
    ],
)
def test_each_kind_of_error(targets, boxes, expected):
    truth = replace(record(*targets), left_out=(("Repair", ELSEWHERE),))
    mistakes = find_mistakes([truth], [found(*((*box, 0.9 - n / 10) for n, box in enumerate(boxes)))])
    assert [(mistake.kind, mistake.false, mistake.missed) for mistake in mistakes] == expected


def crowded_images(seed, count):
    rng = np.random.default_rng(seed)

    def objects():
        corners = rng.integers(3, size=(rng.integers(7), 2)) * 10
        boxes = np.hstack([corners, corners + rng.integers(1, 4, corners.shape) * 10])
        return [(CLASSES[rng.integers(2)], box, rng.random()) for box in boxes]

    return [record(*objects()) for _ in range(count)], [found(*objects()) for _ in range(count)]


@given(st.integers(0, 2**32))
def test_mistakes_and_confusions_account_for_every_box_once(seed):
    records, detections = crowded_images(seed, 6)
    metrics, mistakes = score(records, detections), find_mistakes(records, detections)
    for part, total in (("false", "found"), ("missed", "truths")):
        boxes = [(mistake.image, index) for mistake in mistakes for index in getattr(mistake, part)]
        assert len(boxes) == len(set(boxes)) == metrics[total] - metrics["hits"]
    counts, rows = confusion(records, detections), metrics["per_class"].values()
    assert counts.diagonal().tolist() == [row["hits"] for row in rows] + [0]
    assert counts[:-1].sum(axis=1).tolist() == [row["truths"] for row in rows]
    assert counts[:, :-1].sum(axis=0).tolist() == [row["found"] for row in rows]


def test_gains_accuracy_confusion_and_curves_by_hand():
    records = [record(("D00", LONG), ("D00", SQUARE)), record(("D00", LONG)), record()]
    detections = [
        found(("D00", LONG, 0.9), ("D10", SQUARE, 0.8)),
        found(("D00", LONG, 0.2)),
        found(("D00", TOP, 0.7)),
    ]
    analysis = analyse(records, detections, dict.fromkeys(CLASSES, 0.5))
    gains = {kind: each["F1_gain"] for kind, each in analysis.summary["errors"].items() if each["count"]}
    assert gains == pytest.approx(
        {"diagonal_swap": 4 / 6 - 1 / 3, "background": 2 / 5 - 1 / 3, "missed": 4 / 7 - 1 / 3}
    )
    assert analysis.summary["image_accuracy"] == pytest.approx(
        {"D00": 1 / 3, "D10": 2 / 3, "D20": 1, "D40": 1}
    )
    counts = analysis.summary["confusion"]["counts"]
    assert (counts[0], counts[-1]) == ([1, 1, 0, 0, 1], [1, 0, 0, 0, 0])
    np.testing.assert_allclose(
        precision_recall_curve(analysis.ranked, 0), [[0, 1], [1 / 3, 1], [2 / 3, 2 / 3], [2 / 3, 0]]
    )
    assert f1_curve(analysis.ranked, 0)[[10, 50, 75, 95], 1] == pytest.approx([4 / 6, 2 / 5, 2 / 4, 0])


@pytest.mark.parametrize("seed", range(5))
def test_a_resample_scores_as_those_images_do(seed, monkeypatch):
    records, detections = crowded_images(seed, 30)
    images = list(range(0, 30, 2))
    draw = np.random.default_rng(seed).integers(15, size=15)
    monkeypatch.setattr(
        intervals, "resample_counts", lambda size: [np.bincount(draw, minlength=size)[:, None] * 1.0]
    )
    matches = match_all(records, detections)
    *per_class, overall = intervals.detection_intervals(matches, matches.counts(30), images)
    expected = score([records[images[n]] for n in draw], [detections[images[n]] for n in draw])
    for actual, figures in zip(
        [overall, *per_class], [expected, *expected["per_class"].values()], strict=True
    ):
        for name, interval in actual.items():
            assert (interval and interval[0]) == pytest.approx(figures[name])


def test_the_interval_of_a_recall_is_the_binomials():
    detections = [found(("D00", LONG, 0.9)) if n % 2 else found() for n in range(400)]
    recall = analyse([record(("D00", LONG))] * 400, detections).summary["intervals"]["recall"]
    assert recall == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.008)
