import os

import pytest

from roaddet.core.launch_env import LaunchEnv, detect_launch_env

SRUN = {
    "SLURM_JOB_ID": "12",
    "SLURM_STEP_ID": "3",
    "SLURM_STEP_NUM_TASKS": "8",
    "SLURM_PROCID": "5",
    "SLURM_LOCALID": "1",
}


@pytest.mark.parametrize(
    ("nodes", "host"),
    [("gpu[03-05,09],login1", "gpu03"), ("a1,b[1-2]", "a1"), ("r[1,2]n[07-08]", "r1n07"), ("x", "x")],
)
def test_srun_meets_at_its_first_node(nodes, host):
    assert detect_launch_env(SRUN | {"SLURM_STEP_NODELIST": nodes}) == LaunchEnv(
        5, 8, 1, f"tcp://{host}:16203"
    )


def test_jobs_that_may_share_a_node_meet_at_different_ports():
    jobs = [SRUN | {"SLURM_STEP_NODELIST": "x", "SLURM_JOB_ID": str(job)} for job in range(1000)]
    assert len({detect_launch_env(job).rendezvous for job in jobs}) == 1000


def test_torchrun_inside_srun_decides():
    torchrun = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1"}
    assert detect_launch_env(SRUN | torchrun) == LaunchEnv(3, 4, 1, "env://")


@pytest.mark.parametrize(
    "environment",
    [{}, {"RANK": "0", "WORLD_SIZE": "1"}, {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}],
)
def test_a_single_process_even_in_a_batch_script_waits_for_nobody(environment):
    assert detect_launch_env(environment) is None


@pytest.mark.parametrize(
    ("changes", "rank"),
    [
        ({"SLURM_TASK_PID": "40"}, None),
        ({"SLURM_GTIDS": "0"}, None),
        ({}, 0),
        ({"SLURM_PROCID": "1", "SLURM_TASK_PID": "51"}, 1),
        ({"SLURM_GTIDS": "0", "SLURM_STEP_TASKS_PER_NODE": "1(x8)"}, 0),
    ],
    ids=["typed", "sbatch without srun", "srun, task 0", "srun, task 1", "srun, a task a node"],
)
def test_in_an_interactive_shell_only_a_further_srun_makes_ranks(monkeypatch, changes, rank):
    """All that the shell of `srun --ntasks-per-node=8 --pty bash` starts inherits SLURM_PTY_PORT."""
    monkeypatch.setattr(os, "getpgrp", lambda: 50, raising=False)
    task = {
        "SLURM_PTY_PORT": "39325",
        "SLURM_STEP_NODELIST": "x",
        "SLURM_STEP_TASKS_PER_NODE": "8",
        "SLURM_GTIDS": "0,1,2,3,4,5,6,7",
        "SLURM_PROCID": "0",
        "SLURM_TASK_PID": "50",
    }
    launch_env = detect_launch_env(SRUN | task | changes)
    assert (launch_env and launch_env.rank) == rank
