import os
import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT, assert_same_tensors
from tests.training import ranks


@pytest.mark.parametrize(
    ("device", "norms", "tolerance"),
    [
        ("cpu", "frozen", 1e-4),
        pytest.param("cuda", "synchronised", 1e-2, marks=pytest.mark.gpu),  # NCCL, given two cards
        pytest.param("cuda:0", "frozen", 1e-4, marks=pytest.mark.gpu),
        pytest.param("cuda:0", "synchronised", 1e-2, marks=pytest.mark.gpu),
        pytest.param("cuda:0", "synchronised+checkpointing", 1e-2, marks=pytest.mark.gpu),
    ],
)
def test_two_ranks_equal_one_with_the_joint_batch(scenes, tmp_path, monkeypatch, device, norms, tolerance):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (tmp_path / "val").symlink_to(scenes / "train")
    command = [sys.executable, "-m", "tests.training.ranks", tmp_path, device, norms]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    processes = [subprocess.Popen([*command, str(rank), "2"], cwd=ROOT, env=environment) for rank in range(2)]
    alone = ranks.run(tmp_path, device, norms)
    assert [process.wait(180) for process in processes] == [0, 0]

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert_same_tensors(first["gradient"], second["gradient"])
    assert first["loss"] == pytest.approx(alone["loss"], rel=tolerance)
    assert (first["gradient"] - alone["gradient"]).norm() < tolerance * alone["gradient"].norm()
    torch.testing.assert_close(first["statistics"], alone["statistics"], rtol=1e-3, atol=1e-4)
    assert first["metrics"] == second["metrics"]
    assert (first["metrics"]["images"], first["metrics"]["truths"]) == (5, alone["metrics"]["truths"])
    if device == "cpu":
        assert first["metrics"] == alone["metrics"]
