import pytest

from roaddet.core.placement import Placement, placement_from_launcher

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
    assert placement_from_launcher(SRUN | {"SLURM_STEP_NODELIST": nodes}) == Placement(
        5, 8, 1, f"tcp://{host}:16203"
    )


def test_torchrun_inside_srun_decides():
    torchrun = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1"}
    assert placement_from_launcher(SRUN | torchrun) == Placement(3, 4, 1, "env://")


@pytest.mark.parametrize(
    "environment",
    [{}, {"RANK": "0", "WORLD_SIZE": "1"}, {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}],
)
def test_a_single_process_even_in_a_batch_script_waits_for_nobody(environment):
    assert placement_from_launcher(environment) is None
