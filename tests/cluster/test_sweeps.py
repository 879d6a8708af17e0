import json
import os
import signal
import time

import psutil
import pytest
import torch
import yaml

import roaddet
from roaddet.cli.main import run
from roaddet.commands import sweep as sweeping
from roaddet.commands.train import TrainResult
from tests.helpers import start, wait_for, write


@pytest.fixture
def jobs(monkeypatch):
    """The settings of each job of a sweep that only pretends to train."""
    seen = []

    def pretend(settings, started, isolated):
        seen.append(settings)
        if settings.seed == 13:
            raise ZeroDivisionError("unlucky")
        return TrainResult(settings.out, settings.out / "best.pt", {}, objective=settings.optim.weight_decay)

    monkeypatch.setattr(sweeping, "train_with", pretend)
    return seen


def test_the_papers_trial_is_a_sweep_by_itself(jobs, tmp_path):
    assert run(["train", "experiment=policy_sweep", "out=a, b (${x})"]) == 0
    policies = ["none", "v0", "v1", "v2", "v3"]
    assert [(job.augment.name, job.out) for job in jobs] == [
        (p, tmp_path / f"a, b (${{x}})/augment={p}") for p in policies
    ]
    assert {(j.model.name, j.data.fraction, j.data.seed, j.length, j.optim.name) for j in jobs} == {
        ("d0", 0.25, 0, (150, None), "sgd")
    }
    with pytest.raises(roaddet.UserError, match=r"roaddet\.sweep"):
        roaddet.train(experiment="policy_sweep")


def test_paths_and_lists_can_be_swept_and_each_job_gets_its_own_folder(jobs, tmp_path):
    (tmp_path / "v,al").mkdir()
    roaddet.sweep("data.train=a/x,a_x", "data.val=v,al", "data.classes=[D00,Block crack],[D10]", out="out")
    assert [(job.data.train.name, job.data.val.name, job.data.classes) for job in jobs] == [
        (train, "v,al", classes) for train in ("x", "a_x") for classes in (("D00", "Block crack"), ("D10",))
    ]
    assert {job.out.parent for job in jobs} == {tmp_path / "out"}
    assert len({job.out for job in jobs}) == 4


def test_failed_jobs_stop_no_other_and_fail_the_status(jobs, capsys):
    assert run(["train", "-m", "seed=13,2", "model.image_size=100,128"]) == 1
    assert [job.seed for job in jobs] == [13, 2]
    output = capsys.readouterr().out
    assert "1 of 4 jobs finished" in output
    assert "ZeroDivisionError: unlucky" in output
    assert "model.image_size=100,seed=2: model.image_size=100: a side must be" in output


def test_optuna_gets_each_jobs_objective(jobs, tmp_path):
    result = roaddet.sweep(
        "experiment=optuna_search", "hydra.sweeper.n_trials=4", "data.classes=[a b,c]", "data.train=x y"
    )
    best = yaml.safe_load((result.out / "optimization_results.yaml").read_text())
    assert (
        best["best_value"]
        == best["best_params"]["optim.weight_decay"]
        == max(j.optim.weight_decay for j in jobs)
    )
    assert {(job.data.classes, job.data.train) for job in jobs} == {(("a b", "c"), tmp_path / "x y")}
    assert len(result.runs) == 4


def test_a_search_without_a_finished_trial_lists_the_failures(jobs):
    result = roaddet.sweep("experiment=optuna_search", "hydra.sweeper.n_trials=2", "seed=13")
    assert (len(jobs), result.runs, len(result.failures)) == (2, [], 2)


def test_the_slurm_launcher_asks_for_nodes_gpus_and_requeue(tmp_path, monkeypatch):
    """Against a stand-in for sbatch that keeps its script and refuses the job."""
    for name, body in (
        ("srun", ""),
        ("sbatch", f'cp "$1" {tmp_path}/script; echo no such partition >&2; exit 1'),
    ):
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    launcher = ["hydra/launcher=slurm", "hydra.launcher.nodes=4", "hydra.launcher.gpus_per_node=8"]
    assert "no such partition" in roaddet.sweep(*launcher, "seed=0,1").failures["launcher"]
    wanted = ("nodes=4", "gpus-per-node=8", "ntasks-per-node=8", "requeue", "signal=USR2@120", "array=0-1%2")
    assert {f"#SBATCH --{option}" for option in wanted} <= set((tmp_path / "script").read_text().splitlines())


def test_a_missing_srun_is_the_launchers_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "srun" in roaddet.sweep("hydra/launcher=slurm", "seed=0,1").failures["launcher"]


def test_a_submitted_job_that_fails_stores_its_result_and_exits_with_status_1(tmp_path, monkeypatch):
    """Against a stand-in for sbatch that runs the script at once. Slurm shows status 0 as COMPLETED."""
    job = "SLURM_JOB_ID=7 bash script; echo $? > status"
    for name, body in (
        ("srun", 'while [ "${1#--}" != "$1" ]; do [ "$1" = --unbuffered ] || shift; shift; done; exec "$@"'),
        ("sacct", ""),
        ("sbatch", f'cp "$1" script; ({job}) > job.log 2>&1 & echo Submitted batch job 7'),
    ):
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    failures = roaddet.sweep("hydra/launcher=slurm", "data.train=missing").failures
    assert list(failures) == ["job"]
    assert "missing" in failures["job"]
    status = tmp_path / "status"
    while not (status.exists() and status.read_text()):
        time.sleep(0.05)
    assert status.read_text() == "1\n"


def test_a_sweep_under_torchrun_is_refused(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(roaddet.UserError, match="Start a sweep as one process"):
        roaddet.sweep("seed=0,1")


@pytest.mark.slow
def test_jobs_of_two_processes_and_a_repeat_that_skips_them(tiny, capfd):
    arguments = [*tiny, "trainer.epochs=1", "trainer.devices=2", "out=sweep"]
    first = roaddet.sweep(*arguments, "optim.lr=0.001,0.002")
    assert ([path.name for path in first.runs], first.failures) == (["optim.lr=0.001", "optim.lr=0.002"], {})
    assert psutil.Process().children() == []
    assert capfd.readouterr().out.count("2 processes on cpu") == 2

    stamps = [(path / "best.pt").stat().st_mtime_ns for path in first.runs]
    assert len(roaddet.sweep(*arguments, "optim.lr=0.0005,0.001,0.002").runs) == 3
    assert [(path / "best.pt").stat().st_mtime_ns for path in first.runs] == stamps
    assert sorted(row["optim.lr"] for row in roaddet.compare(runs="sweep").rows) == [0.0005, 0.001, 0.002]


@pytest.mark.slow
def test_a_submitted_job_of_two_tasks_saves_on_the_warning_and_goes_on_when_requeued(tiny, tmp_path):
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.tasks_per_node=2"]
    arguments = ["-m", *launcher, *tiny, "trainer.epochs=12", "out=sweep"]
    with start("train", *arguments, env={"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}) as sweep:
        wait_for((tmp_path / "sweep/job/last.pt").exists, sweep)
        (controller,) = psutil.Process(sweep.pid).children()
        for task in controller.children():
            task.send_signal(signal.SIGUSR2)
        output = sweep.communicate(timeout=180)[0]
    assert sweep.returncode == 0, output
    log = next(tmp_path.glob("sweep/.submitit/*/*_0_log.out")).read_text()
    assert log.count("2 processes on cpu") == 2
    assert "Resuming at epoch" in log
    history = torch.load(tmp_path / "sweep/job/last.pt", weights_only=True)["training"]["state"]["history"]
    assert [row["step"] for row in history] == list(range(3, 37, 3))
    assert json.loads((tmp_path / "sweep/job/metrics.json").read_text())["images"] == 4
