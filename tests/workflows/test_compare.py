import csv
import json
import shutil

import pytest
import yaml
from scipy import stats

import roaddet


@pytest.fixture
def add_run(tiny_run, tmp_path):
    def add(name, ap50, seed=0, augment="none", **data):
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
            (folder / "metrics.json").write_text(json.dumps(tiny_run.metrics | {"AP50": ap50, "truths": 400}))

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
    assert float(rows[1]["noise"]) == pytest.approx(
        3.182446 * 0.02, rel=1e-5
    )  # t at 3 degrees; pooled spread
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
    assert rows[1]["noise"] == pytest.approx(1.96 * (2 * 0.25 / 400) ** 0.5, rel=1e-3)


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
    add_run("second", 0.4, augment="v1", fraction=0.5, scenes=3, val_fraction=0.2)
    roaddet.compare(runs="runs")
    assert ["2", "second", "1", "0.400"] in [
        line.split()[:4] for line in capsys.readouterr().out.splitlines()
    ]


def test_a_folder_without_runs():
    with pytest.raises(roaddet.UserError, match="holds no finished training run"):
        roaddet.compare(runs=".")
