"""Run folders with a config.yaml from old_configs/, which the first release wrote."""

import json
from pathlib import Path

import pytest

import roaddet
from roaddet.commands import train
from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.engine.lifecycle import run_folder
from tests.helpers import write

COMMANDS = {
    "demo": "data=demo",
    # Its recipe had a model.drop_path, and data.val_fraction is refused beside data=demo today.
    "retinanet": "experiment=paper_retinanet data=demo augment=none trainer.epochs=2 data.val_fraction=0.3",
}


def old_run(name, result):
    write(Path("runs", name, "config.yaml"), (Path(__file__).parent / f"old_configs/{name}.yaml").read_text())
    scores = {"AP50": 0.25, "truths": 40}
    return write(Path("runs", name, result), json.dumps(scores | {"per_class": {"D00": scores}})).parent


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_skips_it_and_another_is_refused(name, monkeypatch, capsys):
    monkeypatch.setattr("roaddet.tasks.detection.task.DetectionTask.print_scores", lambda *_: None)
    out = old_run(name, "metrics.json")
    assert roaddet.train(*COMMANDS[name].split(), out=out).objective == 0.25
    assert "finished already" in capsys.readouterr().out
    with pytest.raises(roaddet.UserError, match=r"other settings: trainer\.epochs"):
        roaddet.train(*COMMANDS[name].split(), "trainer.epochs=5", out=out)


@pytest.mark.parametrize(("name", "length"), [("demo", (None, 3)), ("retinanet", (2, None))])
def test_it_resumes_with_its_own_length_either_way(name, length, monkeypatch):
    def continued(settings, _):
        return run_folder.RunFolder(out, settings).is_continued, settings.length

    monkeypatch.setattr(train, "train_with", continued)
    out = old_run(name, "last.pt")
    assert roaddet.train(resume=out) == roaddet.train(*COMMANDS[name].split(), out=out) == (True, length)


def test_it_is_compared_and_shares_a_row_with_a_new_seed():
    old_run("retinanet", "metrics.json")
    metrics = (old_run("demo", "metrics.json") / "metrics.json").read_text()
    keys = ["data=demo", "trainer.minutes=3", "data.undamaged_weight=1", "seed=1"]
    settings = load_settings("train", TrainSettings, keys)
    with run_folder.claim(Path("runs/new"), settings) as folder:
        folder._write_config()
    write(folder.path / "metrics.json", metrics)
    rows = roaddet.compare(runs="runs", out="compared").rows
    assert sorted(row["model"] for row in rows) == ["retinanet_vgg19", "roadnet_n"]
