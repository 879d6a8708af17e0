"""Where this process stands among those of a job, as its launcher says through the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

# Below the range from which Linux hands out ports of its own accord.
# The count has no factor in common with 100, or jobs 150 apart would share a port.
_FIRST_PORT, _PORT_COUNT = 15000, 14999


@dataclass(frozen=True)
class LaunchEnv:
    rank: int
    world_size: int
    local_rank: int  # among the processes of its node
    rendezvous: str  # where the processes meet, as torch.distributed spells it


def detect_launch_env(environment: Mapping[str, str] = os.environ) -> LaunchEnv | None:
    """Return this rank's place if torchrun, srun or submitit started several, and otherwise None."""
    get = environment.get
    if "RANK" in environment and "WORLD_SIZE" in environment:
        rank, size = int(environment["RANK"]), int(environment["WORLD_SIZE"])
        return LaunchEnv(rank, size, int(get("LOCAL_RANK", 0)), "env://") if size > 1 else None
    # Not SLURM_NTASKS: a batch script has that too, and is a single process.
    if int(get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not _is_only_a_shell(environment):
        host = _first_host(environment["SLURM_STEP_NODELIST"])
        job = 100 * int(environment["SLURM_JOB_ID"]) + int(get("SLURM_STEP_ID", 0))
        names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"
    elif int(get("SUBMITIT_LOCAL_NTASKS", 1)) > 1:
        host, job = "127.0.0.1", int(environment["SUBMITIT_LOCAL_JOB_ID"])
        names = "SUBMITIT_LOCAL_GLOBALID", "SUBMITIT_LOCAL_NTASKS", "SUBMITIT_LOCAL_LOCALID"
    else:
        return None
    address = f"tcp://{get('MASTER_ADDR', host)}:{get('MASTER_PORT', _FIRST_PORT + job % _PORT_COUNT)}"
    rank, size, local_rank = (int(environment[name]) for name in names)
    return LaunchEnv(rank, size, local_rank, address)


def was_restarted() -> bool:
    """Whether Slurm requeued this job, or torchrun started it again."""
    return any(int(os.environ.get(f"{launcher}_RESTART_COUNT", 0)) for launcher in ("SLURM", "TORCHELASTIC"))


def _is_only_a_shell(environment: Mapping[str, str]) -> bool:
    """Whether a step's variables came from a shell that ran this command once, not from srun."""
    get = environment.get
    if "SLURM_PTY_PORT" not in environment or environment["SLURM_PROCID"] != "0":
        return False
    # Whatever the shell of `srun --pty` starts inherits its variables, also a further srun or sbatch.
    # A typed command has a process group of its own, while task 0 and its wrappers share the task's.
    is_typed = get("SLURM_TASK_PID") != str(os.getpgrp())
    # A batch script is the one task of its node, whatever number it has inherited.
    is_batch = get("SLURM_GTIDS") == "0" and not re.match(r"1\b", get("SLURM_STEP_TASKS_PER_NODE", "1"))
    return is_typed or is_batch


def _first_host(node_list: str) -> str:
    """Return the first host of a Slurm node list: gpu03 for gpu[03-05,09],login1."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", node_list).split(",")[0]
