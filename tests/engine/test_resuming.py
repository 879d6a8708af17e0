"""A broken run must end with the very weights of `tiny_run`, which was not broken."""

import csv
import os
import re
import signal
import time

import pytest
import torch

import roaddet
from roaddet.core.errors import Interrupted
from roaddet.engine import train_step as train_step
from roaddet.engine import trainer
from tests.helpers import assert_same_tensors, start, tensors_in, wait_for


def assert_same_run(folder, unbroken):
    def history(run):
        return [
            row | {"seconds": ""} for row in csv.DictReader((run / "history.csv").read_text().splitlines())
        ]

    for name in ("last.pt", "best.pt"):
        assert_same_tensors(tensors_in(folder / name), tensors_in(unbroken / name))
    steps = [
        torch.load(run / "last.pt", weights_only=True)["training"]["learner"] for run in (folder, unbroken)
    ]
    assert_same_tensors(*(state["optimizer"]["state"] for state in steps))
    assert steps[0]["updates"] == 12
    assert history(folder) == history(unbroken)
    assert (folder / "metrics.json").read_text() == (unbroken / "metrics.json").read_text()
    assert sorted(path.name for path in folder.glob(".*")) == [".lock", ".roaddet-record.json"]


@pytest.mark.parametrize(("step", "epoch"), [(7, "2.33"), (6, "2"), (12, "4")])
def test_ctrl_c_within_an_epoch_at_its_end_and_in_the_last_step(
    tiny, tiny_run, tmp_path, monkeypatch, step, epoch
):
    update, handler = train_step.TrainStep.update, signal.getsignal(signal.SIGINT)

    def update_and_press_ctrl_c(self, *arguments):
        if self.state_dict()["updates"] == step - 1:
            signal.raise_signal(signal.SIGINT)
        return update(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(train_step.TrainStep, "update", update_and_press_ctrl_c)
        with pytest.raises(Interrupted, match=f"epoch {epoch} and saved.*resume='my run'"):
            roaddet.train(*tiny, "trainer.epochs=4", out="my run")
    assert signal.getsignal(signal.SIGINT) is handler
    (tmp_path / "my run").rename(tmp_path / "moved")
    assert_same_run(roaddet.train(resume="moved", trainer={"workers": 1}).out, tiny_run.out)


def crash_between_best_and_last(monkeypatch, *arguments):
    save = trainer.save_checkpoint
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_checkpoint", lambda *a: save(*a) if a[2].step < 9 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            roaddet.train(*arguments, out="run")


def test_a_crash_then_the_same_command_with_muon_mosaics_and_weighted_images(tiny, monkeypatch):
    arguments = *tiny, "model=roadnet_n", "augment.mosaic=0.5", "trainer.epochs=4"
    crash_between_best_and_last(monkeypatch, *arguments)
    assert_same_run(roaddet.train(*arguments, out="run").out, roaddet.train(*arguments).out)


def test_a_run_whose_config_lacks_the_keys_that_came_later(tiny, tiny_run, tmp_path, monkeypatch):
    crash_between_best_and_last(monkeypatch, *tiny, "trainer.epochs=4")
    config = tmp_path / "run/config.yaml"
    later = "rename|quality|fold|folds|val_country|freeze_stem|rare_class_power|"
    later += "mosaic|lighting|compile|cuda_graphs|autotune|largest_cpu_batch|task|network|label_smoothing|"
    later += "segmentation|members|learner|trees|combine|stages|balance|quarter_turns"
    text, count = re.subn(f"  ({later}): .*\n", "", config.read_text())
    config.write_text(text)
    assert count == 25
    assert_same_run(roaddet.train(*tiny, "trainer.epochs=4", out="run").out, tiny_run.out)


@pytest.mark.slow
def test_sigkill_at_start_up_then_while_saving_then_while_training(tiny, tiny_run, tmp_path):
    out = tmp_path / "run"
    moments = [
        lambda: (out / "config.yaml").exists(),
        lambda: (out / "last.pt").exists() and any(out.glob(".*partial")),
        lambda: (out / "history.csv").read_text().count("\n") > 3 and not time.sleep(0.2),
    ]
    for attempt, moment in enumerate(moments):
        with start(
            "train", *([f"resume={out}"] if attempt else [*tiny, "trainer.epochs=4", f"out={out}"])
        ) as run:
            wait_for(moment, run)
            run.kill()
    assert_same_run(roaddet.train(resume=out).out, tiny_run.out)


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_to_the_whole_process_group_saves_and_says_how_to_go_on(tiny, tmp_path, number):
    arguments = [*tiny, "trainer.epochs=500", "trainer.workers=1", "out=run"]
    with start("train", *arguments, start_new_session=True) as run:
        wait_for((tmp_path / "run/last.pt").exists, run)
        with pytest.raises(roaddet.UserError, match="Another run is writing"):
            roaddet.train(*arguments)
        os.killpg(run.pid, number)
        output = run.communicate(timeout=60)[0]
    assert run.returncode == 128 + number, output
    assert output.endswith("roaddet train resume=run\n")
    assert "Traceback" not in output
