"""Windows and macOS, simulated on Linux."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import roaddet
from roaddet.core.console import shell_quoted
from roaddet.core.errors import UserError
from roaddet.core.files import write_text
from roaddet.data.images import media
from roaddet.data.synthetic import drive
from roaddet.engine import history
from roaddet.engine.optim import optimizers
from tests.helpers import ROOT

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds open files through /proc")


@linux_only
@pytest.mark.slow
def test_train_predict_and_survey_keep_windows_rules(tiny, scenes, tmp_path):
    video, track = tmp_path / "drive.mp4", tmp_path / "drive.gpx"
    drive.SyntheticDrive([], 30).write(video, track, np.random.default_rng(0), 1.7e9, 4, 128)
    train = ["train", *tiny, "trainer.epochs=2", "out=道路"]
    predict = ["predict", "weights=道路/best.pt", "draw=true", "overwrite=true", "out=found"]
    commands = [
        [*train, "trainer.workers=1"],
        [*train, "overwrite=true"],
        [*predict, f"source={scenes / 'test'}"],
        [*predict, f"source={video}"],
        ["survey", "weights=道路/best.pt", f"source={video}", f"gps={track}", "database=a.gpkg", "out=map"],
    ]
    result = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", "-m", "tests.like_windows", json.dumps(commands)],
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        encoding="cp1252",
    )
    assert (result.returncode, "In use:" in result.stderr) == (0, False), result.stderr
    assert sorted(path.name for path in (tmp_path / "道路").glob(".*")) == [".lock", ".roaddet-record.json"]
    assert (tmp_path / "found/drawings/drive.mp4").is_file()
    assert (tmp_path / "map/map.html").is_file()


@pytest.mark.parametrize(("refusals", "expected"), [(3, "new"), (99, "old")])
def test_a_write_outwaits_a_reader_for_a_while(tmp_path, monkeypatch, refusals, expected):
    replace, tries = Path.replace, []

    def refusing(source, target):
        tries.append(target)
        if len(tries) <= refusals:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    write_text(tmp_path / "a", "old")
    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with suppress(UserError):
        write_text(tmp_path / "a", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == [expected]


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        (r"C:\runs\best.pt", r"C:\runs\best.pt"),
        (r"C:\My runs\best.pt", r'"C:\My runs\best.pt"'),
        ("D:\\R&D\\", '"D:\\R&D\\\\"'),
        ("[D00,D10]", '"[D00,D10]"'),
        ('12" hole', '"12"" hole"'),
        ("", '""'),
    ],
)
def test_suggested_commands_are_quoted_for_windows(monkeypatch, text, quoted):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        result = shell_quoted(text)
    assert result == quoted


def test_sources_on_two_drives_are_refused(monkeypatch):
    monkeypatch.setattr(media, "absolute_path", PureWindowsPath)
    with pytest.raises(UserError, match="drives C: and D:"):
        media._below_common_folder(["c:/a/1.jpg", "D:/b/2.jpg"], ["c:/a", "D:/b"])


@pytest.mark.parametrize("name", ["adamw", "muon", "sgd"])
@pytest.mark.parametrize("is_unsound", [False, True])
def test_an_unsound_step_is_skipped_although_the_kernels_ignore_found_inf(monkeypatch, name, is_unsound):
    """The CPU's fused kernels stand in for those of MPS."""
    for kernel in ("_fused_adamw_", "_fused_sgd_"):
        fused = getattr(torch, kernel)
        monkeypatch.setattr(torch, kernel, lambda *a, fused=fused, **k: fused(*a, **k | {"found_inf": None}))
    layer = torch.nn.Conv2d(4, 4, 1)
    settings = SimpleNamespace(name=name, momentum=0.9, weight_decay=0.1)
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Parameter, "device", torch.device("mps"), raising=False)
        optimizer = optimizers.build_optimizer(layer, settings, layer, 1.0)
    before = [parameter.clone() for parameter in layer.parameters()]
    layer(torch.ones(1, 4, 2, 2)).sum().backward()
    optimizer.found_inf = torch.tensor(float(is_unsound))
    optimizer.step()
    assert list(map(torch.equal, before, layer.parameters())) == [is_unsound] * 2


def test_a_history_that_is_open_in_a_spreadsheet_does_not_end_the_run(tiny, monkeypatch, capsys):
    refusals, plain = [UserError("Cannot write history.csv: it is in use.")], history.write_rows

    def write_rows(path, rows):
        if refusals:
            raise refusals.pop()
        plain(path, rows)

    monkeypatch.setattr(history, "write_rows", write_rows)
    run = roaddet.train(*tiny, "model=roadnet_n", "trainer.epochs=2")
    assert "it is in use. The next save tries again." in capsys.readouterr().out
    assert len((run.out / "history.csv").read_text().splitlines()) == 3
