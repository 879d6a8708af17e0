import csv
import json
import shutil
from pathlib import PureWindowsPath

import pytest
import yaml
from scipy import stats

import roaddet
from roaddet.metrics.comparison import Run, rank_groups
from roaddet.report import comparison as report


@pytest.fixture
def add_run(tiny_run, tmp_path):
    def add(name, ap50, seed=0, augment="none", lucky=None, **data):
        folder = tmp_path / "runs" / name
        folder.mkdir(parents=True)
        shutil.copy(tiny_run.out / "history.csv", folder)
        header, text = (tiny_run.out / "config.yaml").read_text().split("\n", 1)
        config = yaml.safe_load(text) | {"seed": seed}
        config["augment"] |= {"name": augment, "policy": [[["Color", 1, len(augment) % 10]]]}
        config["data"] |= data
        config["trainer"]["workers"] = seed
        (folder / "config.yaml").write_text(f"{header}\n{yaml.dump(config)}")
        if ap50 is not None:
            classes = {"D00": {"AP50": ap50, "truths": 400}}
            if lucky is not None:
                classes["D40"] = {"AP50": lucky, "truths": 1}
                ap50 = (ap50 + lucky) / 2
            scores = {"AP50": ap50, "truths": 400, "per_class": classes}
            (folder / "metrics.json").write_text(json.dumps(tiny_run.metrics | scores))

    return add


def test_seeds_are_grouped_and_gaps_set_against_the_noise(add_run, capsys):
    for policy, scores in {"none": (0.50, 0.54), "v1": (0.53, 0.55), "v3": (0.40, 0.42)}.items():
        for seed, score in enumerate(scores):
            add_run(f"sweep/{policy}/{seed}", score, seed, policy)
    add_run("running", None)
    out = roaddet.compare(runs="runs").out
    rows = list(csv.DictReader((out / "comparison.csv").read_text().splitlines()))
    assert list(rows[0])[:4] == ["rank", "augment", "runs", "AP50"]
    assert [(r["augment"], r["runs"], r["AP50"], r["verdict"]) for r in rows] == [
        ("v1", "2", "0.54", "best"),
        ("none", "2", "0.52", "within noise"),
        ("v3", "2", "0.41", "worse"),
    ]
    assert float(rows[1]["AP50_std"]) == pytest.approx(0.0008**0.5)
    tukey = stats.tukey_hsd((0.53, 0.55), (0.50, 0.54), (0.40, 0.42)).confidence_interval()
    assert float(rows[1]["noise"]) == pytest.approx(tukey.high[0, 1] - 0.02)
    assert "Left out running: it has not finished" in capsys.readouterr().out
    assert "0.540 ± 0.014" in (out / "report.html").read_text(encoding="utf-8")


def test_the_noise_of_two_groups_is_students(add_run):
    scores = {"v0": (0.5, 0.52, 0.57), "v1": (0.44, 0.49)}
    for policy, values in scores.items():
        for seed, score in enumerate(values):
            add_run(f"{policy}-{seed}", score, seed, policy)
    second = roaddet.compare(runs="runs").rows[1]
    assert second["behind_best"] + second["noise"] == pytest.approx(
        stats.ttest_ind(*scores.values()).confidence_interval().high
    )


def test_single_seeds_copies_and_other_validation_data(add_run):
    add_run("a", 0.52, augment="v0")
    add_run("copy of a", 0.52, augment="v0")
    add_run("b", 0.48, augment="v1")
    add_run("c", 0.3, augment="v2")
    add_run("d", 0.9, augment="v2", val="/other")
    add_run("e", 0.5, seed=1, augment="v2", val="/other")
    rows = roaddet.compare(runs="runs").rows
    assert [row["verdict"] for row in rows] == [
        "best",
        "within noise (one seed)",
        "worse (one seed)",
        "scored on other data",
    ]
    assert rows[1]["noise"] == pytest.approx(3.314 * (0.25 / 400) ** 0.5, rel=1e-3)  # the range of three


def test_the_folds_of_a_run_are_one_row_in_which_each_counts_once(add_run, capsys):
    for fold, seed, score in [(0, 0, 0.2), (0, 1, 0.4), (1, 0, 0.5), (2, 0, 0.7)]:
        add_run(f"{fold}-{seed}", score, seed, val=None, fold=fold, folds=3)
    (row,) = roaddet.compare(runs="runs").rows
    assert [row[key] for key in ("folds", "runs", "AP50", "AP50_std")] == pytest.approx([3, 4, 0.5, 0.2])
    assert "nothing to rank" in capsys.readouterr().out


def test_settings_are_compared_fold_by_fold_and_only_on_the_same_folds(add_run):
    scores = {"v0": (0.3, 0.5, 0.7), "v1": (0.25, 0.44, 0.66), "v2": (0.9, 0.9)}
    for policy, values in scores.items():
        for fold, score in enumerate(values):
            add_run(f"{policy}-{fold}", score, augment=policy, val=None, fold=fold, folds=3)
    rows = roaddet.compare(runs="runs").rows
    assert [(row["rank"], row["augment"], row["data.fold"], row["verdict"]) for row in rows] == [
        (1, "v0", "0 1 2", "best"),
        (2, "v1", "0 1 2", "worse"),
        (None, "v2", "0 1", "scored on other data"),
    ]
    paired = stats.ttest_rel(scores["v0"], scores["v1"]).confidence_interval().high - 0.05
    assert rows[1]["noise"] == pytest.approx(paired * ((1 / 3 + 1 / 2) * 3) ** 0.5)


def test_held_out_countries_are_never_ranked_against_each_other(add_run, capsys):
    def table():
        rows = roaddet.compare(runs="runs").rows
        return [(row["data.val_country"], row["val_set"], row["rank"], row["AP50"]) for row in rows]

    for country, score in {"India": 0.2, "Japan": 0.6}.items():
        add_run(country, score, val=None, val_country=country)
    assert table() == [("India", 1, None, 0.2), ("Japan", 2, None, 0.6)]
    assert "scores best" not in capsys.readouterr().out
    for country, score in {"India": 0.3, "Japan": 0.5}.items():
        add_run(f"{country}-v1", score, augment="v1", val=None, val_country=country)
    assert table() == [("India", 1, 1, 0.3), ("India", 1, 2, 0.2), ("Japan", 2, 1, 0.6), ("Japan", 2, 2, 0.5)]


def test_runs_between_which_the_labels_changed_share_no_row(add_run):
    add_run("before", 0.5)
    add_run("after", 0.5, seed=1, lucky=0)
    assert [(row["rank"], row["runs"]) for row in roaddet.compare(runs="runs").rows] == [(None, 1)] * 2


def test_one_lucky_box_does_not_choose_the_best_setting(add_run, capsys):
    add_run("lucky", 0.3, augment="v0", lucky=1)
    add_run("better", 0.4, augment="v1", lucky=0)
    rows = roaddet.compare(runs="runs").rows
    assert [(row["folders"], row["AP50"], row["verdict"]) for row in rows] == [
        ("better", 0.2, "best"),
        ("lucky", 0.65, "within noise (one seed)"),
    ]
    assert [row["objective"] for row in rows] == pytest.approx([0.4 / 1.05, 0.35 / 1.05])
    out = capsys.readouterr().out
    assert ("0.381" in out, "*0.650" in out, "Ranks follow the objective" in out) == (True,) * 3


def test_a_copy_of_a_run_moves_neither_mean_nor_deviation(add_run):
    for name, score, seed in [("a", 0.4, 0), ("copy of a", 0.4, 0), ("b", 0.6, 1)]:
        add_run(name, score, seed)
    (row,) = roaddet.compare(runs="runs").rows
    assert (row["AP50"], row["AP50_std"]) == pytest.approx((0.5, 0.02**0.5))


@pytest.mark.parametrize(
    ("other", "shown"), [(r"D:\roads\b", r"D:\roads\b"), (r"\\nas\roads\b",) * 2, (r"C:\roads\b", "b")]
)
def test_paths_lose_only_the_folders_that_they_share_on_windows(other, shown, monkeypatch):
    monkeypatch.setattr(report, "Path", PureWindowsPath)
    runs = [
        Run(
            path, {"data.train": path, "data.val": "val"}, {"AP50": score, "truths": 50, "per_class": classes}
        )
        for path, score in [(r"C:\roads\a", 0.4), (other, 0.5)]
        for classes in [{"D00": {"AP50": score, "truths": 50}}]
    ]
    assert report.summary(rank_groups(runs, "AP50"), "AP50").startswith(f"data.train={shown} scores best")


def test_users_text_stays_text(add_run):
    add_run("=SUM(1)<img src=x>", 0.5, augment="$\\bad{$<script>道")
    add_run("b", 0.4, augment="@x")
    out = roaddet.compare(runs="runs").out
    rows = list(csv.DictReader((out / "comparison.csv").read_text(encoding="utf-8").splitlines()))
    assert (rows[0]["folders"], rows[1]["augment"]) == ("'=SUM(1)<img src=x>", "'@x")
    page = (out / "report.html").read_text(encoding="utf-8")
    assert ("&lt;script&gt;" in page, "<script" in page, page.count("<img")) == (True, False, 2)


def test_precision_counts_as_a_setting(add_run, tmp_path):
    for name in ("bf16", "fp32"):
        add_run(name, 0.5)
        config = tmp_path / "runs" / name / "config.yaml"
        config.write_text(config.read_text().replace("precision: auto", f"precision: {name}"))
    assert [row["trainer.precision"] for row in roaddet.compare(runs="runs").rows] == ["bf16", "fp32"]


def test_many_differences_are_printed_as_the_folder(add_run, capsys):
    add_run("first", 0.5)
    add_run("rerun", 0.5, seed=1)
    add_run("second", 0.4, augment="v1", fraction=0.5, scenes=3, val_fraction=0.2)
    roaddet.compare(runs="runs")
    out = capsys.readouterr().out
    assert ["2", "second", "1", "0.400"] in [line.split()[:4] for line in out.splitlines()]
    assert "first (+1) scores best" in out


def test_a_score_that_is_not_finite_is_not_ranked(add_run):
    for name, score in {"a": 0.5, "b": float("nan"), "c": float("inf")}.items():
        add_run(name, score, augment=name)
    assert [row["folders"] for row in roaddet.compare(runs="runs").rows] == ["a"]


def test_a_folder_without_runs():
    with pytest.raises(roaddet.UserError, match="holds no finished training run"):
        roaddet.compare(runs=".")
