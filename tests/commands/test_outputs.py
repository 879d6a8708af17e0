"""The commands in folders that also hold the user's files."""

import json
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import roaddet
from roaddet.core.output_record import RECORD
from roaddet.data.images.media import find_media
from roaddet.data.loaders.class_folders import has_class_folders, read_class_folders
from roaddet.engine.history import History, curves_file
from tests.helpers import TINY_RUN, read_lines, write, write_image, write_voc

BOX = (10, 10, 60, 50)


@pytest.mark.parametrize("has_record", [True, False])
def test_an_overwritten_run_keeps_the_users_files(tiny, tiny_run, has_record):
    run = shutil.copytree(tiny_run.out, Path("run"))
    if not has_record:  # as earlier releases left it
        (run / RECORD).unlink()
        (run / "resolved.yaml").unlink()
        (run / curves_file(0)).rename(run / "tensorboard/events.out.tfevents.1700000000.host.1.0")
        write(run / "synthetic/train/images/synthetic_train_00000.jpg", "")
    names = "notes.txt", "tensorboard/notes.txt", "synthetic/train/images/mine.jpg", "members/1-cnn/mine.pt"
    mine = {write(run / name, "mine") for name in names}
    assert roaddet.train(resume=run).metrics == tiny_run.metrics
    assert roaddet.train(*tiny, "trainer.epochs=1", out=run, overwrite=True).metrics["epoch"] == 1
    assert {path for path in run.glob("*/**/*") if path.is_file()} | {run / "notes.txt"} == mine | {
        run / curves_file(0)
    }
    assert {path.read_text() for path in mine} == {"mine"}


def test_commands_in_the_data_folder_never_read_each_others_outputs(scenes, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(scenes / "train", Path("roads")))
    for out in (None, "results/a", "results/a"):
        for format in ("voc", "coco", "yolo"):
            assert roaddet.convert(source=".", format=format, out=out, overwrite=True).images == 12
    roaddet.convert(source=".", format="crops")
    for out in (".", None):
        run = roaddet.train(*TINY_RUN, "data.train=.", "data.val_fraction=0.25", "trainer.epochs=1", out=out)
        keys = {"weights": run.weights, "runtime": "torch", "out": out}
        assert len(read_lines(roaddet.predict(**keys, source=".", draw=True).detections_file)) == 12
    assert capsys.readouterr().out.count("Training on 9 images") == 2
    assert len(find_media([Path("**/*.jpg")]).images) == 12
    assert roaddet.convert(source="results/a", format="voc").images == 12


def test_outputs_among_class_folders_are_no_class(tiny_run, monkeypatch):
    for name in ("crack/a.jpg", "crack/b.jpg", "plain/c.jpg"):
        write_image(Path("patches", name))
    write_voc(Path("roads"), "a", ("D00", BOX))
    monkeypatch.chdir("patches")
    Path("runs").mkdir()
    assert read_class_folders(Path()).box_counts() == {"crack": 2, "plain": 1}
    for out in (None, ".", "crack", "results/deep"):
        roaddet.predict(weights=tiny_run.weights, runtime="torch", source=".", draw=True, out=out)
    roaddet.convert(source="../roads", format="voc", out="voc")
    roaddet.convert(source="../roads", format="crops", out="crops")
    assert has_class_folders(Path())
    assert read_class_folders(Path()).box_counts() == {"crack": 2, "plain": 1}


def test_a_fitted_combination_works_from_its_folder_and_goes_when_stale(tiny_run, scenes):
    keys = {"truth": scenes / "val", "runtime": "torch", "report": False, "out": "out", "overwrite": True}
    fitted = roaddet.evaluate(**keys, weights=tiny_run.weights, fit_thresholds=True).combination
    roaddet.evaluate(**keys, weights=fitted)
    assert fitted.exists()
    roaddet.evaluate(**keys, weights=tiny_run.weights)
    assert list(json.loads(Path("out", RECORD).read_text())["files"]["evaluate"]) == ["metrics.json"]
    assert not fitted.exists()


def test_tensorboard_drops_the_steps_that_a_resumed_run_repeats(tmp_path):
    for first_step, steps in ((0, (1, 2, 3)), (1, (2,))):
        history = History(tmp_path, first_step, "AP50")
        for step in steps:
            history.log({"step": step, "loss": first_step})
    curve = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(point.step, point.value) for point in curve] == [(1, 0), (2, 1)]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_curves_on_a_full_disk_are_an_error(tmp_path):
    (tmp_path / "tensorboard").mkdir()
    (tmp_path / curves_file(0)).symlink_to("/dev/full")
    with pytest.raises(roaddet.UserError, match="No space left"):
        History(tmp_path, 0, "AP50")
