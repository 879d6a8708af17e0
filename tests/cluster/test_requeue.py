"""When a stopped job is requeued, against stand-ins for srun and scontrol."""

import os
import signal
import subprocess

import pytest

import roaddet
from roaddet.commands import sweep as sweeping
from roaddet.core.errors import Interrupted
from tests.helpers import ROOT, write

# What `scontrol show job` says when the signal arrives, on Slurm 22.05 and 24.11.
RUNNING = "JobState=RUNNING Reason=None PreemptTime=None"
IN_GRACE_TIME = "JobState=RUNNING Reason=None PreemptTime=2026-01-04T21:30:00"
CANCELLED_OR_REQUEUED = "JobState=COMPLETING Reason=None PreemptTime=None"
CANCELLED_IN_GRACE_TIME = "JobState=COMPLETING Reason=None PreemptTime=2026-01-04T21:30:00"


@pytest.fixture
def requeued(tmp_path, monkeypatch):
    """Puts the test into Slurm's job 7. Returns a function that lists the ids that were requeued."""
    calls = write(tmp_path / "requeued", "")
    scontrol = f'if [ "$1" = requeue ]; then echo "$2" >> {calls}; else echo "JobId=$3 $JOB"; fi'
    srun = f'printf "%s\\n" "$SRUN_CPUS_PER_TASK" "$@" > {tmp_path}/srun; exit $STATUS'
    for name, body in (("scontrol", scontrol), ("srun", srun)):
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    return lambda: calls.read_text().split()


def run_batch_script(*arguments, **environment):
    command = ["bash", ROOT / "tools/train.sbatch", *arguments]
    return subprocess.run(command, env=os.environ | environment, check=False).returncode


@pytest.mark.parametrize(
    ("status", "job", "expected"),
    [
        (143, IN_GRACE_TIME, ["7"]),
        (1, IN_GRACE_TIME, ["7"]),  # a rank lost its peers to the SIGTERM
        (143, RUNNING, ["7"]),
        (138, RUNNING, ["7"]),
        (143, CANCELLED_OR_REQUEUED, []),
        (138, CANCELLED_OR_REQUEUED, []),
        (143, CANCELLED_IN_GRACE_TIME, []),
        (0, IN_GRACE_TIME, []),
        (1, RUNNING, []),
        (2, "JobState=RUNNING", []),  # a cluster without pre-emption
    ],
)
def test_the_batch_script_requeues_a_stopped_job_unless_it_was_cancelled(requeued, status, job, expected):
    assert run_batch_script(STATUS=str(status), JOB=job) == status
    assert requeued() == expected


def test_the_batch_script_hands_on_its_keys_and_cores_and_requeues_one_task_of_an_array(requeued, tmp_path):
    array = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2", "SLURM_CPUS_PER_TASK": "8"}
    run_batch_script("model=d7", "out=a b", STATUS="143", JOB=IN_GRACE_TIME, **array)
    assert requeued() == ["7_2"]
    handed_on = ["8", "python", "-m", "roaddet", "train", "model=d7", "out=a b"]
    assert (tmp_path / "srun").read_text().splitlines() == handed_on


@pytest.mark.parametrize(
    ("number", "job", "expected"),
    [
        (signal.SIGTERM, IN_GRACE_TIME, [signal.SIGUSR2]),
        (signal.SIGUSR2, RUNNING, [signal.SIGUSR2]),
        (signal.SIGTERM, CANCELLED_OR_REQUEUED, []),
        (signal.SIGUSR2, CANCELLED_OR_REQUEUED, []),
    ],
)
@pytest.mark.usefixtures("requeued")
def test_a_launched_job_has_submitit_requeue_it_unless_it_was_cancelled(monkeypatch, number, job, expected):
    def stop(*_, **__):
        raise Interrupted("Stopped and saved.", number)

    raised = []
    monkeypatch.setattr(sweeping, "train_with", stop)
    monkeypatch.setattr(signal, "raise_signal", raised.append)
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("JOB", job)
    with pytest.raises(SystemExit) as ended:
        roaddet.sweep("seed=0,1")
    assert (raised, ended.value.code) == (expected, 128 + number)
