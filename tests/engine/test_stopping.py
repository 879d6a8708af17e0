import csv
import json
import shutil
import signal

import pytest
import torch

import roaddet
from roaddet.core.errors import Interrupted
from roaddet.engine.optim.schedule import Schedule
from roaddet.engine.task_runner import TaskRunner
from roaddet.engine.trainer import Trainer
from tests.helpers import tensors_in


def saved_state(folder):
    return torch.load(folder / "last.pt", weights_only=True)["training"]["state"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_lasting_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(
    tiny, tmp_path, monkeypatch, precision
):
    monkeypatch.setattr(Schedule, "lr", lambda _, step, __: 1e-3 if step < 3 else 1000)
    with pytest.raises(roaddet.UserError, match=r"diverged.*last good checkpoint is run/last\.pt"):
        roaddet.train(*tiny, "trainer.epochs=50", f"trainer.precision={precision}", out="run")
    assert all(tensor.isfinite().all() for tensor in tensors_in(tmp_path / "run/last.pt").values())
    assert saved_state(tmp_path / "run")["step"] >= 3
    assert not (tmp_path / "run/metrics.json").exists()


def test_early_stopping_keeps_the_last_weights_near_the_peak_whatever_one_lucky_box_says(tiny, monkeypatch):
    validate, scores, weights = TaskRunner.validate, iter([0.1, 0.5, 0.2, 0.45, 0.4, 0.9]), []

    def scripted(self, model, on_image):
        weights.append(model.network.backbone.conv_stem.weight.clone())
        metrics, common, lucky = validate(self, model, on_image), next(scores), float(len(weights) == 3)
        first, second, *others = metrics["per_class"].values()
        first |= {"AP50": common, "truths": 50}
        second |= {"AP50": lucky, "truths": 1}
        for each in others:
            each["truths"] = 0
        return metrics | {"AP50": (common + lucky) / 2}

    monkeypatch.setattr(TaskRunner, "validate", scripted)
    run = roaddet.train(*tiny, "trainer.epochs=10", "trainer.patience=3")
    history = csv.DictReader((run.out / "history.csv").read_text().splitlines())
    assert [(row["epoch"], row["AP50"]) for row in history] == [
        ("1", "0.05"),
        ("2", "0.25"),
        ("3", "0.6"),  # by one box
        ("4", "0.225"),  # within the noise of the second
        ("5", "0.2"),  # within that of the fourth alone
    ]
    assert (run.metrics["epoch"], run.metrics["AP50"]) == (4, 0.225)
    assert run.objective == pytest.approx(0.45 / 1.05)
    assert torch.equal(tensors_in(run.weights)["network.backbone.conv_stem.weight"], weights[3])


def test_a_time_that_is_already_spent_still_gives_one_step_and_a_score(tiny, capsys):
    run = roaddet.train(*tiny, "trainer.minutes=0.0001")
    assert (saved_state(run.out)["step"], run.metrics["images"]) == (1, 4)
    assert "Raise trainer.minutes" in capsys.readouterr().out


def test_a_stop_signal_ends_a_validation_which_resuming_makes_up(tiny, tiny_run, tmp_path, monkeypatch):
    seen, raise_if_stopped = [], Trainer._raise_if_stopped

    def signal_in_the_last_validation(self):
        seen.append(self.state.step)
        if seen.count(12) == 2:
            signal.raise_signal(signal.SIGTERM)
        raise_if_stopped(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_raise_if_stopped", signal_in_the_last_validation)
        with pytest.raises(Interrupted, match="epoch 4 and saved"):
            roaddet.train(*tiny, "trainer.epochs=4", out="run")
    assert seen == [3] * 4 + [6] * 4 + [9] * 4 + [12] * 2
    state = saved_state(tmp_path / "run")
    assert (state["step"], len(state["history"]), state["finished"]) == (12, 3, False)
    assert roaddet.train(resume="run").metrics == tiny_run.metrics


@pytest.mark.parametrize(
    ("scores", "says_so"),
    [({"AP50": 0.0}, True), ({"AP50": 0.15}, False), ({"AP50": 0.15, "kappa": -0.01}, True)],
)
def test_a_run_that_learnt_nothing_says_so_last_of_all(tiny_run, tmp_path, capsys, scores, says_so):
    shutil.copytree(tiny_run.out, tmp_path / "run")
    (tmp_path / "run/metrics.json").write_text(json.dumps(tiny_run.metrics | scores))
    roaddet.train(resume="run")
    last_paragraph = capsys.readouterr().out.split("\n\n")[-1]
    assert last_paragraph.startswith("This model has learnt nothing") == says_so


def test_a_checkpoint_without_objectives_resumes_and_defends_its_best_epoch(tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "lr", lambda _, step, __: 1e-3 if step < 3 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            roaddet.train(*tiny, "trainer.epochs=2", out="run")
    contents = torch.load(tmp_path / "run/last.pt", weights_only=True)
    state = contents["training"]["state"]
    del state["history"][0]["objective"]
    for each in state["best_metrics"]["per_class"].values():
        each["AP50"] = 0.9
    torch.save(contents, tmp_path / "run/last.pt")
    run = roaddet.train(resume="run")
    assert (saved_state(run.out)["step"], run.metrics["epoch"], run.objective) == (6, 1, pytest.approx(0.9))
