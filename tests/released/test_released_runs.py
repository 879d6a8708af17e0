"""Run folders that a release wrote resume, count as finished, and are compared."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import roaddet
from tests.released.archives import assert_keeps, assert_same_outputs, cases, read_csv


def folder_of(record, state):
    return Path(state, Path(record["weights"]).parent.name)


def adam_moments_and_layers(folder):
    """Return AdamW's first moments and the averaged layers of a checkpoint, each as one vector."""
    contents = torch.load(folder / "last.pt")
    states = contents["training"]["learner"]["optimizer"]["state"].values()
    moments = [state["exp_avg"] for state in states if "exp_avg" in state]
    layers = [tensor for tensor in contents["state_dict"].values() if tensor.ndim > 1]
    return [torch.cat([tensor.flatten() for tensor in tensors]) for tensors in (moments, layers)]


@contextmanager
def ending_as_it_did(folder, record):
    """Check that the block takes the run's last step from the stored weights, average and optimiser."""
    is_version_1 = torch.load(folder / "last.pt")["format_version"] == 1
    before = adam_moments_and_layers(folder) if is_version_1 else None
    yield
    (first, last), (old_first, old_last) = read_csv(folder / "history.csv"), record["history"]
    assert {column: first[column] for column in old_first} == old_first
    for column in ("epoch", "step", "lr"):
        assert float(last[column]) == pytest.approx(float(old_last[column])), column
    assert all((folder / name).is_file() for name in ("best.pt", "metrics.json", "report.html"))
    if is_version_1:
        # That release resized and normalised small batches differently, so its own step is no reference.
        for old, new in zip(before, adam_moments_and_layers(folder), strict=True):
            assert 0 < (new - old).norm() < 0.15 * old.norm()
    else:
        assert float(last["loss"]) == pytest.approx(float(old_last["loss"]), rel=0.01)
        assert_same_outputs(folder / "last.pt", record["resumed"], looseness=4)


@cases("run")
def test_an_unfinished_run_resumes(record):
    folder = folder_of(record, "unfinished")
    with ending_as_it_did(folder, record):
        roaddet.train(resume=folder)


@cases("run", quick=[])
def test_an_unfinished_run_goes_on_when_its_command_is_repeated(record):
    folder = folder_of(record, "unfinished")
    command = [sys.executable, "-m", "roaddet", "train", *record["command"].split(), f"out={folder}"]
    with ending_as_it_did(folder, record):
        subprocess.run(command, check=True)


@cases("run")
def test_a_finished_run_is_left_as_it_is(record):
    folder = folder_of(record, "finished")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert_keeps(roaddet.train(*record["command"].split(), out=folder).metrics, record["metrics"])
    with pytest.raises(roaddet.UserError, match=r"other settings: trainer\.epochs"):
        roaddet.train(*record["command"].split(), "trainer.epochs=5", out=folder)
    assert [path for path, contents in before.items() if path.read_bytes() != contents] == []


@cases("run", quick=["cnn"])
def test_a_finished_run_can_be_overwritten(record):
    folder = folder_of(record, "finished")
    roaddet.train(*record["command"].split(), "trainer.epochs=1", out=folder, overwrite=True)
    assert [float(row["epoch"]) for row in read_csv(folder / "history.csv")] == [1]


@cases("run")
def test_a_finished_run_is_compared(record, capsys):
    metric = "AP50" if "AP50" in record["metrics"] else "accuracy"
    (row,) = roaddet.compare(runs="finished", metric=metric).rows
    assert row[metric] == pytest.approx(record["metrics"][metric], abs=1e-4)
    assert "curve is left out" not in capsys.readouterr().out
