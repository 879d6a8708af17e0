import pytest

from roaddet.metrics.label_errors import rank_suspects
from tests.helpers import found, record

RIGHT, SWAPPED, UNLABELLED, UNSEEN = ([100 * n, 0, 100 * n + 50, 50] for n in range(4))


def test_the_ranking_by_hand():
    truth = record(("D00", RIGHT), ("D10", SWAPPED), ("D40", UNSEEN))
    detections = found(
        ("D00", RIGHT, 0.9),
        ("D10", RIGHT, 0.3),
        ("D00", SWAPPED, 0.7),
        ("D10", SWAPPED, 0.1),
        ("D20", UNLABELLED, 0.8),
        ("D00", UNLABELLED, 0.4),
    )
    assert [
        (s.kind, s.box, s.label, s.suggestion, s.score) for s in rank_suspects([truth], [detections])
    ] == [
        ("missing", UNLABELLED, None, "D20", 0.8),
        ("wrong class", SWAPPED, "D10", "D00", pytest.approx(0.6)),
        ("unseen", UNSEEN, "D40", None, 0.2),
    ]


def test_a_class_that_the_model_does_not_know_is_not_doubted():
    assert rank_suspects([record(("D40", UNSEEN))], [found(classes=("D00",))]) == []
