import os
import subprocess
import sys

import pytest
import torch

from tests.engine import ranks
from tests.helpers import ROOT, assert_same_tensors


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    ("device", "size", "options", "tolerance"),
    [
        ("cpu", 2, "frozen", 1e-4),
        pytest.param("cpu", 2, "frozen+checkpointing", 1e-4, marks=pytest.mark.slow),
        on_gpu("cuda", 1, "frozen+graphs", 1e-4),  # NCCL
        on_gpu("cuda", 1, "synchronised+compiled", 1e-2),
        on_gpu("cuda", 2, "synchronised", 1e-2),  # NCCL, given two cards
        on_gpu("cuda:0", 2, "frozen+graphs", 1e-4),
        on_gpu("cuda:0", 2, "synchronised+compiled", 1e-2),
        on_gpu("cuda:0", 2, "synchronised+checkpointing", 1e-2),
    ],
)
def test_ranks_equal_one_process_with_the_joint_batch(
    scenes, tmp_path, monkeypatch, device, size, options, tolerance
):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (tmp_path / "val").symlink_to(scenes / "train")
    command = [sys.executable, "-m", "tests.engine.ranks", tmp_path, device, options]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    processes = [
        subprocess.Popen([*command, str(rank), str(size)], cwd=ROOT, env=environment) for rank in range(size)
    ]
    alone = ranks.run(tmp_path, device, options)
    assert [process.wait(300) for process in processes] == [0] * size

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, size - 1))
    assert_same_tensors(first["gradient"], second["gradient"])
    assert first["loss"] == pytest.approx(alone["loss"], rel=tolerance)
    assert (first["gradient"] - alone["gradient"]).norm() < tolerance * alone["gradient"].norm()
    torch.testing.assert_close(first["statistics"], alone["statistics"], rtol=1e-3, atol=1e-4)
    assert first["metrics"] == second["metrics"]
    assert (first["metrics"]["images"], first["metrics"]["truths"]) == (5, alone["metrics"]["truths"])
    if device == "cpu":
        assert first["metrics"] == alone["metrics"]
