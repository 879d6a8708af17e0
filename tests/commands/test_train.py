import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import roaddet
from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.formats.images import read_image
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data
from tests.helpers import CLASSES, write


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "config.yaml"
    }


def test_a_run_folder(tiny_run, scenes):
    out = tiny_run.out
    names = {
        "analysis.json",
        "report.html",
        "best.pt",
        "last.pt",
        "metrics.json",
        "history.csv",
        "config.yaml",
        "resolved.yaml",
        "train_batch.jpg",
        "tensorboard",
    }
    assert {path.name for path in out.glob("[!.]*")} == names
    assert json.loads((out / "metrics.json").read_text()) == tiny_run.metrics

    history = list(csv.DictReader((out / "history.csv").read_text().splitlines()))
    assert [(row["epoch"], row["step"]) for row in history] == [(str(n), str(3 * n)) for n in range(1, 5)]
    curve = EventAccumulator(str(out / "tensorboard")).Reload().Scalars("loss")
    assert [point.value for point in curve] == pytest.approx([float(row["loss"]) for row in history])

    metadata = roaddet.load(tiny_run.weights).metadata
    pixels = np.stack([read_image(path) for path in scenes.glob("train/images/*")]) / 255
    assert metadata.mean == pytest.approx(pixels.mean(axis=(0, 1, 2)), abs=0.005)
    assert metadata.std == pytest.approx(pixels.std(axis=(0, 1, 2)), abs=0.01)
    assert (metadata.classes, metadata.thresholds) == (CLASSES, tiny_run.metrics["thresholds"])
    assert metadata.anchors == roaddet.anchors(source=scenes / "train", image_size=128).anchors


def test_evaluate_repeats_the_runs_own_scores(tiny_run, scenes):
    roaddet.load(tiny_run.weights, "cpu")  # caches a conversion, which a short job must not take
    metrics = roaddet.evaluate(weights=tiny_run.weights, truth=scenes / "val", device="cpu").metrics
    assert metrics | {"epoch": tiny_run.metrics["epoch"]} == tiny_run.metrics


def test_the_same_settings_skip_a_finished_run_and_others_are_refused(tiny, tiny_run, tmp_path):
    before = contents(shutil.copytree(tiny_run.out, tmp_path / "run"))
    assert roaddet.train(*tiny, "trainer.epochs=4", out="run").metrics == tiny_run.metrics
    assert roaddet.train("trainer.epochs=4", resume="run/last.pt").metrics == tiny_run.metrics
    for keys in ({"out": "run"}, {"resume": "run"}):
        with pytest.raises(roaddet.UserError, match=r"trainer\.epochs is 4 there, not 5"):
            roaddet.train(*tiny, "trainer.epochs=5", **keys)
    with pytest.raises(roaddet.UserError, match="which it would replace"):
        roaddet.train(*tiny, "model.pretrained=run/best.pt", out="run", overwrite=True)
    assert contents(tmp_path / "run") == before


def test_overwriting_waits_until_the_new_run_can_start(tiny, tiny_run, tmp_path):
    before = contents(shutil.copytree(tiny_run.out, tmp_path / "run"))
    with pytest.raises(roaddet.UserError, match="no class d00"):
        roaddet.train(*tiny, "data.classes=[d00]", out="run", overwrite=True)
    assert contents(tmp_path / "run") == before
    assert roaddet.train(resume="run").metrics == tiny_run.metrics
    assert roaddet.train(*tiny, "trainer.epochs=1", out="run", overwrite=True).metrics["epoch"] == 1


def test_a_requeued_job_finds_its_folder_and_does_not_overwrite_its_progress(tiny, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    first = roaddet.train(*tiny, "trainer.epochs=1", overwrite=True)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert roaddet.train(*tiny, "trainer.epochs=1", overwrite=True) == first
    assert first.out.name.startswith("train-77-")
    assert "finished already" in capsys.readouterr().out


def test_a_strangers_files_are_not_overwritten(tiny, tmp_path):
    theirs = write(tmp_path / "run/config.yaml", "theirs: 1")
    with pytest.raises(roaddet.UserError, match=r"config\.yaml exists already"):
        roaddet.train(*tiny, out="run", overwrite=True)
    assert theirs.read_text() == "theirs: 1"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("data.train=nowhere", r"data\.train=\S+nowhere does not exist"),
        ("data.classes=[DOO,D10]", "no class DOO. Did you mean D00"),
        ("data.classes=[crack]", "no box of crack. Its labels are D00, D10, D20, D40"),
        ("model.pretrained=imagnet", "Did you mean imagenet"),
        ("trainer.device=cuda:63", "no device cuda:63"),
        ("data.train=cut_label", r"cut_label/\S+00003\.xml is broken"),
        ("data.train=cut_image", r"cut_image/\S+00003\.jpg: image file is truncated"),
        ("data.val=cut_image", r"cut_image/\S+00003\.jpg: image file is truncated"),
    ],
)
def test_bad_input_stops_before_training_and_leaves_nothing(tiny, scenes, argument, message):
    for folder, suffix in (("cut_label", "xml"), ("cut_image", "jpg")):
        (file,) = shutil.copytree(scenes / "train", Path(folder)).rglob(f"*00003.{suffix}")
        file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(roaddet.UserError, match=message):
        roaddet.train(*tiny, argument, out="run")
    assert not Path("run").exists()


def test_a_preset_is_split_and_trained_on_with_the_papers_recipe(scenes, tmp_path, capsys):
    shutil.copytree(scenes / "train", tmp_path / "datasets/RDD2020/train/Japan")
    before = contents(tmp_path / "datasets")
    small = [
        "model.image_size=[128,256]",
        "model.pretrained=none",
        "trainer.epochs=1",
        "trainer.batch_size=6",
    ]
    run = roaddet.train("experiment=paper_d0", *small, "trainer.accumulate=2", "data.val_fraction=0.25")
    assert (run.out.parent, run.metrics["images"]) == (Path("runs"), 3)
    assert roaddet.load(run.weights, runtime="torch").metadata.anchors.ratios[-1] == (2.5, 0.4)
    assert "batch 6 in 2 micro-batches, sgd at 0.0075" in capsys.readouterr().out
    assert contents(tmp_path / "datasets") == before


def test_validation_images_inside_the_training_folder_are_not_trained_on(tiny, scenes, capsys):
    roaddet.train(*tiny, f"data.train={scenes}", "trainer.epochs=1", "data.fraction=0.25")
    output = capsys.readouterr().out
    assert "left out val (4) and test (4)" in output
    assert "Training on 3 images" in output  # a quarter of 12, without the test folder
    assert "optimistic" in output


@pytest.mark.parametrize(("folders", "count"), [([""], 16), (["", "test"], 20), (["train", "test"], 16)])
def test_a_test_folder_is_trained_on_only_if_it_is_named(scenes, tmp_path, folders, count):
    paths = ",".join(str(scenes / folder) for folder in folders)
    settings = load_settings("train", TrainSettings, [f"data.train=[{paths}]"]).data
    used = [
        record.path
        for part in load_training_data(settings, tmp_path, find_task("detection"))
        for record in part.records
    ]
    assert (len(used), sum(scenes / "test" in path.parents for path in used)) == (
        count,
        4 * ("test" in folders),
    )


def test_fine_tuning_keeps_the_anchors_that_the_prediction_layers_know(tiny, tiny_run):
    run = roaddet.train(
        *tiny,
        "trainer.epochs=1",
        "data.seed=1",
        "data.fraction=0.5",  # which alone would give other anchors
        model={"pretrained": tiny_run.weights},
    )
    assert (
        roaddet.load(run.weights, runtime="torch").metadata.anchors
        == roaddet.load(tiny_run.weights).metadata.anchors
    )


@pytest.mark.slow
def test_the_demo_learns():
    """By epochs rather than by the demo's minutes, so that a busy computer gives the same result."""
    run = roaddet.train(data="demo", trainer={"epochs": 3, "val_every": 3})
    unseen = run.out / "synthetic/test"
    metrics = roaddet.evaluate(weights=run.weights, truth=unseen).metrics
    assert metrics["AP50"] >= 0.5

    written = roaddet.predict(weights=run.weights, source=unseen / "images")
    assert roaddet.evaluate(predictions=written.detections_file, truth=unseen).metrics["F1"] == metrics["F1"]
    assert (
        roaddet.evaluate(predictions=written.submission_file, truth=unseen).metrics["F1"]
        == metrics["F1_top5"]
    )
