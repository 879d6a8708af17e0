import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from roaddet.inference.voting import combine, fit_stacker
from roaddet.metrics.classification import class_intervals, score_classes


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_scores_equal_scikit_learns(seed, count):
    rng = np.random.default_rng(seed)
    targets, probabilities = (
        np.r_[:count, rng.integers(count, size=30)],
        rng.random((30 + count, count)).round(1),
    )
    chosen, actual = probabilities.argmax(axis=1), score_classes(targets, probabilities, "abcde"[:count])
    areas = [reference.roc_auc_score(targets == n, probabilities[:, n]) for n in range(count)]
    per_class = reference.precision_recall_fscore_support(targets, chosen, average=None, zero_division=0)
    for key, expected in zip(
        ("precision", "recall", "F1", "truths", "AUC"), (*per_class, areas), strict=True
    ):
        assert [row[key] for row in actual["per_class"].values()] == pytest.approx(expected)
    assert actual["accuracy"] == pytest.approx(reference.accuracy_score(targets, chosen))
    assert actual["kappa"] == pytest.approx(reference.cohen_kappa_score(targets, chosen))
    assert actual["F1"] == pytest.approx(reference.f1_score(targets, chosen, average="macro"))


def test_figures_without_truth_are_null():
    metrics = score_classes(np.zeros(3, int), np.array([[0.9, 0.1]] * 3), "ab")
    assert (metrics["accuracy"], metrics["F1"], metrics["kappa"], metrics["AUC"]) == (1, 1, None, None)
    assert metrics["per_class"]["b"]["recall"] is None


def test_the_interval_of_an_accuracy_is_the_binomials():
    interval = class_intervals(np.arange(400) % 2, np.array([[1.0, 0]] * 400), "ab")["accuracy"]
    assert interval == pytest.approx((0.451, 0.549), abs=0.008)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("majority", [2 / 3, 1 / 3, 0]),
        ("average", [1.0 / 3, 1.2 / 3, 0.8 / 3]),
        ("max", [0.5 / 1.6, 0.8 / 1.6, 0.3 / 1.6]),
        ("min", [0, 0.5, 0.5]),
    ],
)
def test_each_rule_by_hand(rule, expected):
    member_probabilities = np.array([[0.5, 0.2, 0.3], [0.5, 0.2, 0.3], [0, 0.8, 0.2]])[:, None]
    assert combine(member_probabilities, rule)[0] == pytest.approx(expected, abs=0.003)


def test_a_tied_vote_goes_to_the_surer_side():
    assert combine(np.array([[[0.6, 0.4]], [[0.1, 0.9]]]), "majority").argmax() == 1


@pytest.mark.parametrize("seen", [[0, 2], [0, 1, 2]])
def test_a_stacker_learns_whom_to_trust(seen):
    targets = np.resize(seen, 60)
    right, noise = np.eye(3)[targets] * 0.7 + 0.1, np.random.default_rng(0).dirichlet([0.3] * 3, (2, 60))
    member_probabilities = np.stack([right, *noise])
    assert (combine(member_probabilities, "majority").argmax(axis=1) != targets).any()
    assert (
        combine(member_probabilities, "stacker", fit_stacker(member_probabilities, targets))
        .argmax(axis=1)
        .tolist()
        == targets.tolist()
    )


def test_the_area_under_the_roc_curve_is_the_share_of_pairs_in_the_right_order():
    scores = np.array([0.9, 0.4, 0.6, 0.1])  # of four pairs, only 0.4 against 0.6 is wrong
    metrics = score_classes(np.array([1, 1, 0, 0]), np.column_stack([1 - scores, scores]), ["a", "b"])
    assert metrics["AUC"] == 0.75
