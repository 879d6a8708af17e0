import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roaddet.metrics.matching import Matches
from roaddet.metrics.thresholds import fit_thresholds, optimal_thresholds


def matches_of(boxes, missed=0):
    """Each box is (label, score, hit)."""
    labels, scores, tp = (
        np.array([box[i] for box in boxes], kind) for i, kind in enumerate((int, float, bool))
    )
    targets = np.zeros(tp.sum() + missed, int)
    return Matches(("a", "b", "c"), scores, labels, 0 * labels, tp, targets, targets)


def f1_at(matches, thresholds):
    kept = matches.scores >= np.array(thresholds)[matches.labels]
    return 2 * matches.is_tp[kept].sum() / max(1, kept.sum() + len(matches.target_labels))


def test_by_hand():
    boxes = [(0, 0.9, 1), (0, 0.7, 1), (0, 0.5, 0), (1, 0.3, 1), (1, 0.1, 0)]
    assert optimal_thresholds(matches_of(boxes)) == pytest.approx({"a": 0.6, "b": 0.2, "c": 0.2})
    assert fit_thresholds(matches_of(boxes)) == pytest.approx({"a": 0.24, "b": 0.2, "c": 0.2})
    assert fit_thresholds(matches_of(boxes * 20)) == optimal_thresholds(matches_of(boxes))


def test_one_sure_hit_or_false_alarm_does_not_shut_its_class_out():
    common = [(0, 0.4, 1)] * 30 + [(0, 0.2, 0)] * 30
    matches = matches_of([*common, (1, 0.95, 1), (1, 0.85, 0), (2, 0.9, 0)])
    assert optimal_thresholds(matches) == pytest.approx({"a": 0.3, "b": 0.9, "c": 0.901})
    assert fit_thresholds(matches) == pytest.approx({"a": 0.3, "b": 0.33, "c": 0.3})


def test_a_models_only_hit_does_not_set_every_threshold_just_under_it():
    matches = matches_of([(0, 0.95, 1), (0, 0.85, 0)], missed=2)
    shared = 0.5 + 0.4 / 20
    assert fit_thresholds(matches) == pytest.approx({"a": shared + 0.38 / 20, "b": shared, "c": shared})


@given(st.floats(0.001, 0.5), st.integers(1, 20))
def test_rounding_never_lifts_a_threshold_above_boxes_of_equal_score(score, tp):
    assert fit_thresholds(matches_of([(0, score, 1)] * tp))["a"] == score


def test_without_any_hit_nothing_is_fitted():
    assert fit_thresholds(matches_of([], missed=2)) == {"a": 0.5, "b": 0.5, "c": 0.5}


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from([0.001, 0.2, 0.5, 0.8]), st.booleans()), max_size=16
    ),
    st.integers(0, 5),
)
def test_no_combination_of_thresholds_does_better(boxes, missed):
    matches = matches_of(boxes, missed)
    best = max(f1_at(matches, each) for each in itertools.product([0.001, 0.2, 0.5, 0.8, 0.9], repeat=3))
    thresholds = list(optimal_thresholds(matches).values())
    assert f1_at(matches, thresholds) == pytest.approx(best)
    assert all(0.001 <= threshold <= 1 for threshold in thresholds)
