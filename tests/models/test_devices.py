"""Choosing a device. nvidia-smi is a stand-in script, and torch's answers about GPUs are simulated."""

import os

import pytest
import torch

import roaddet
from roaddet.cli.main import run
from roaddet.core.errors import UserError
from roaddet.engine.performance.memory import room_for_activations
from roaddet.engine.performance.precision import choose_precision
from roaddet.inference.runtimes.choice import ModelFile
from roaddet.models import devices
from roaddet.models.devices import choose_device, process_count
from roaddet.tasks.contract import parity_of
from tests.helpers import write

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")

V100, A100, B200 = "Tesla V100-SXM2-32GB, {}, 7.0", "NVIDIA A100-SXM4-80GB, {}, 8.0", "NVIDIA B200, {}, 10.0"
OLD, NEW = "535.104.05", "580.82.07"
CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CU126 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
MPS = torch.device("mps")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a machine. nvidia-smi prints `rows` or runs `script`; CUDA starts if there are `cards`."""

    def no_driver():
        raise RuntimeError("CUDA unknown error. This may be due to the environment.")

    def set_up(rows=None, script=None, cuda="13.0", cards=(), counts=0, built_for=CU130, mps=False, **names):
        if rows or script:
            write(tmp_path / "bin/nvidia-smi", f"#!/bin/sh\n{script or f'echo {rows!r}'}\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in names.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards) or counts)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: divmod(cards[index], 10))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
        monkeypatch.setattr(torch.cuda, "init", no_driver)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    devices._log_once.cache_clear()
    return set_up


WITHOUT_COMPUTE_CAP = 'case "$1" in *compute_cap) exit 2;; esac; echo "Tesla T4, 470.57.02"'
MISMATCH = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
UNUSABLE = [
    ({"rows": A100.format(NEW), "cuda": None}, "built without CUDA", "cu130"),
    ({"rows": A100.format(OLD), "cuda": None}, "built without CUDA", "cu126"),
    ({"rows": V100.format(NEW), "cuda": None}, "built without CUDA", "cu126"),
    ({"rows": A100.format(OLD), "counts": 8}, "driver 535 is too old", "cu126"),
    ({"rows": B200.format("570.86.15")}, "Update the driver to 580", "cu130"),
    ({"script": WITHOUT_COMPUTE_CAP}, "Update the driver to 525", "cu126"),
    ({"script": '[ "$1" = -L ] && echo "GPU 0: Tesla V100"'}, "cannot start CUDA 13.0", "cu126"),
    ({"script": MISMATCH}, "reboot", "cu126"),
    ({"counts": 2}, "(CUDA unknown error)", "cu126"),
    ({"rows": V100.format(NEW), "cards": [70, 70]}, "no kernels for GPU 0, which is sm_70", "cu126"),
    ({"cards": [100], "cuda": "12.6", "built_for": CU126}, "sm_100", "cu130"),
    ({"rows": A100.format(OLD), "SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0"}, "too old", "cu126"),
    ({"rows": A100.format(OLD), "SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "0"}, "too old", "cu126"),
    ({"SLURM_GPUS_ON_NODE": "8"}, "(SLURM_GPUS_ON_NODE=8), but no NVIDIA driver", "cu126"),
    ({"SLURM_JOB_ID": "1", "SLURM_STEP_GPUS": "0"}, "--nv", "cu126"),
    ({"SLURM_GPUS": "v100:2"}, "--nv", "cu126"),
]


@pytest.mark.parametrize(("facts", "cause", "build"), UNUSABLE)
def test_unusable_gpus_stop_training_and_leave_prediction_the_cpu(machine, capsys, facts, cause, build):
    machine(**facts)
    line = f"pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{build}"
    for name in ("auto", "cuda", "cuda:0"):
        with pytest.raises(UserError) as refusal:
            process_count(name, "auto")
        assert cause in str(refusal.value)
        assert line in str(refusal.value)
    assert process_count("cpu", "auto") == 1
    assert capsys.readouterr().out == ""
    assert [choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().out.count(cause) == 1


@pytest.mark.parametrize(
    "facts",
    [
        {},
        {"script": "echo 'No devices were found'; exit 6"},
        {"script": "echo 'NVIDIA-SMI has failed'; exit 9"},
        {"rows": A100.format(OLD), "CUDA_VISIBLE_DEVICES": ""},
        {"rows": A100.format(OLD), "CUDA_VISIBLE_DEVICES": "-1", "SLURM_GPUS_ON_NODE": "1"},
        {"rows": A100.format(OLD), "SLURM_JOB_ID": "1"},
        {"rows": A100.format(OLD), "SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "NoDevFiles"},
        {"rows": V100.format(NEW), "cards": [70], "SLURM_JOB_ID": "1"},
        {"SLURM_JOB_ID": "1", "SLURM_GPUS_ON_NODE": "0", "SLURM_GPUS": "4"},
        {"SLURM_JOB_ID": "1", "SLURM_GPUS": "v100:0"},
    ],
)
def test_the_cpu_trains_where_no_gpu_is_meant(machine, facts):
    machine(**facts)
    assert (process_count("auto", "auto"), choose_device("auto").type) == (1, "cpu")


@pytest.mark.parametrize(
    "facts",
    [
        {"cards": [89, 103]},  # by the code for sm_86 and sm_100
        {"cards": [130, 130]},  # by PTX
        {"cards": [70, 70], "cuda": "12.6", "built_for": CU126},
        {"cards": [94, 94], "cuda": None, "built_for": ["gfx942"]},
    ],
)
def test_gpus_with_kernels_train(machine, facts):
    machine(**facts)
    assert (process_count("auto", "auto"), choose_device("auto").type) == (2, "cuda")


def test_an_old_card_beside_a_new_one_counts_only_if_it_would_be_used(machine):
    machine(cards=[86, 61])
    assert (choose_device("auto").type, process_count("auto", 1)) == ("cuda", 1)
    with pytest.raises(UserError, match=r"(?s)GPU 1, which is sm_61.*CUDA_VISIBLE_DEVICES"):
        process_count("auto", "auto")


def test_train_exits_with_status_2_and_predict_goes_on(machine, tiny_run, scenes, tmp_path, capsys):
    machine(rows=V100.format(OLD), counts=1)
    capsys.readouterr()
    assert run(["train", "data=demo", "data.scenes=8", "out=run"]) == 2
    printed = capsys.readouterr()
    assert "whl/cu126\nTo train on the CPU instead, pass trainer.device=cpu." in printed.err
    assert printed.out == ""  # nothing was drawn or indexed
    assert not (tmp_path / "run").exists()
    result = roaddet.predict(weights=tiny_run.weights, source=scenes / "test")
    assert len(result.detections_file.read_text().splitlines()) == 4
    assert capsys.readouterr().out.count("Running on the CPU. NVIDIA driver 535 is too old") == 1


def test_a_mac_trains_on_its_gpu_in_float32_and_one_process(machine, monkeypatch):
    machine(cuda=None, mps=True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 1000)
    assert (choose_device("auto"), choose_device("mps"), process_count("auto", "auto")) == (MPS, MPS, 1)
    assert choose_precision("auto", MPS) == torch.float32
    assert room_for_activations(torch.nn.Identity(), MPS, 1) == pytest.approx(700)
    with pytest.raises(UserError, match="one process"):
        process_count("auto", 2)
    with pytest.raises(UserError, match="needs a CUDA GPU"):
        choose_precision("fp16", MPS)


def test_mps_is_refused_where_it_cannot_run(machine, tmp_path):
    machine()
    with pytest.raises(UserError, match="no device mps"):
        choose_device("mps")
    with pytest.raises(UserError, match="runtime=onnx does not run on device=mps"):
        ModelFile(tmp_path / "model.onnx", parity_of, "auto", "mps", half=False)
