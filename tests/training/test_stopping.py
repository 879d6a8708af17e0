import csv

import pytest
import torch

import roaddet
from roaddet.training.schedule import Schedule
from roaddet.training.tasks import ImageTask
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


def test_early_stopping_keeps_the_best_epochs_weights(tiny, monkeypatch):
    validate, scores, weights = ImageTask.validate, iter([0.1, 0.3, 0.2, 0.25, 0.9]), []

    def scripted(self, model, on_image):
        weights.append(model.network.backbone.conv_stem.weight.clone())
        return validate(self, model, on_image) | {"AP50": next(scores)}

    monkeypatch.setattr(ImageTask, "validate", scripted)
    run = roaddet.train(*tiny, "trainer.epochs=10", "trainer.patience=2")
    history = csv.DictReader((run.out / "history.csv").read_text().splitlines())
    assert [(row["epoch"], row["AP50"]) for row in history] == [
        ("1", "0.1"),
        ("2", "0.3"),
        ("3", "0.2"),
        ("4", "0.25"),
    ]
    assert (run.metrics["epoch"], run.metrics["AP50"]) == (2, 0.3)
    assert torch.equal(tensors_in(run.weights)["network.backbone.conv_stem.weight"], weights[1])


def test_a_time_that_is_already_spent_still_gives_one_step_and_a_score(tiny, capsys):
    run = roaddet.train(*tiny, "trainer.minutes=0.0001")
    assert (saved_state(run.out)["step"], run.metrics["images"]) == (1, 4)
    assert "Raise trainer.minutes" in capsys.readouterr().out
