import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from roaddet.engine.task import Evaluation
from roaddet.metrics.classification import score_classes
from roaddet.metrics.scoring import score
from roaddet.metrics.support import effective_targets, noise_margin, objective
from roaddet.report.tables import print_detection_scores
from roaddet.tasks.contract import find_task
from tests.helpers import found, record, write_image

BOX = [0, 0, 100, 100]


def images(common_tp, rare_tp, rare_targets=1):
    """Of 40 boxes of D00 and a few of D40, these many are found."""
    names = ["D00"] * 40 + ["D40"] * rare_targets
    is_found = [n < common_tp for n in range(40)] + [n < rare_tp for n in range(rare_targets)]
    detections = [found(*[(name, BOX, 0.9)] * hit) for name, hit in zip(names, is_found, strict=True)]
    return [record((name, BOX)) for name in names], detections


def test_one_lucky_box_sways_ap_but_not_the_objective():
    lucky, better = score(*images(20, 1)), score(*images(24, 0))
    assert (lucky["AP50"], better["AP50"]) == pytest.approx([(51 / 101 + 1) / 2, 61 / 101 / 2])
    assert objective(lucky, "AP50") == pytest.approx((51 / 101 + 0.05) / 1.05)
    assert objective(better, "AP") == pytest.approx(61 / 101 / 1.05)
    assert objective(lucky, "F1") == lucky["F1"]
    assert effective_targets(lucky, "AP50") == pytest.approx(1.05**2 / (1 / 40 + 0.05**2))
    assert effective_targets(lucky, "F1") == 41


def test_without_a_rare_class_the_objective_is_the_score_and_nothing_is_flagged(capsys):
    metrics = score(*images(20, 20, rare_targets=20))
    assert objective(metrics, "AP50") == metrics["AP50"]
    variance = metrics["AP50"] * (1 - metrics["AP50"]) * (1 / 40 + 1 / 20) / 4
    assert noise_margin(metrics, "AP50") == pytest.approx(variance**0.5)
    print_detection_scores(metrics)
    assert "*" not in capsys.readouterr().out


def test_a_classifiers_mean_f1_is_weighted_and_its_accuracy_is_not():
    metrics = score_classes(np.array([0] * 30 + [1]), np.array([[1.0, 0]] * 31), "ab")
    assert (metrics["F1"], objective(metrics, "F1")) == pytest.approx((30 / 61, 60 / 61 / 1.05))
    assert objective(metrics, "accuracy") == 30 / 31


def test_the_table_flags_a_rare_class_and_the_means_with_it(capsys):
    print_detection_scores(score(*images(20, 1)))
    out = capsys.readouterr().out
    stars = {line.split()[0]: line.count("*") for line in out.splitlines() if line.strip()}
    assert (stars["D00"], stars["D10"], stars["D40"], stars["all"]) == (0, 0, 6, 3)
    assert "Too few boxes: D40 (1)." in " ".join(out.split())


def test_a_precision_of_few_found_boxes_and_the_ap_of_a_rare_size_are_flagged(capsys):
    records, detections = images(2, 20, rare_targets=20)
    metrics = score([*records, record(("D00", [0, 0, 10, 10]))], [*detections, found()])
    assert metrics["per_class"]["D00"]["truths_by_size"] == {"APs": 1, "APm": 0, "APl": 40}
    print_detection_scores(metrics)
    words = capsys.readouterr().out.split()
    assert [word for word in words if word.startswith("*")] == ["*1.000", "*0.000,", "*"]


def test_the_report_flags_them_and_one_box_has_a_wide_interval(tmp_path, open_page):
    records, detections = images(20, 1)
    find_task("detection").write_report(
        tmp_path, "", Evaluation(records, detections, score(records, detections))
    )
    overall = json.loads((tmp_path / "analysis.json").read_text())["intervals"]
    assert overall["AP50"][0] == pytest.approx(0.752 - np.hypot(0.149, 0.793) / 2, abs=0.001)
    intervals = overall["per_class"]
    wilson = binomtest(1, 1).proportion_ci(method="wilson")
    assert [*intervals["D40"]["recall"], *intervals["D40"]["AP50"]] == pytest.approx([*wilson] * 2, abs=1e-6)
    page = open_page(tmp_path / "report.html")
    assert page.locator(".tiles mark").all_inner_texts() == ["*0.752", "*0.752"]
    assert [page.locator("tr", has_text=name).locator("mark").count() for name in ("D00", "D40")] == [0, 5]


def test_a_classifier_without_errors_is_not_certain(tmp_path):
    image, answers = write_image(tmp_path / "a.jpg", (600, 600)), np.tile(np.eye(2), (15, 1))
    patches = [replace(record((name, BOX), classes="ab"), path=image) for name in "ab" * 15]
    find_task("classification").write_report(
        tmp_path, "", Evaluation(patches, answers, score_classes(np.arange(30) % 2, answers, "ab"))
    )
    intervals = json.loads((tmp_path / "analysis.json").read_text())["intervals"]
    assert intervals["accuracy"] == pytest.approx(binomtest(30, 30).proportion_ci(method="wilson"), abs=1e-6)
    reach = 1 - binomtest(15, 15).proportion_ci(method="wilson").low
    assert intervals["F1"] == pytest.approx([1 - reach / 2**0.5, 1], abs=1e-6)
    assert intervals["kappa"] is None
