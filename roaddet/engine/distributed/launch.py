"""Running a job on the ranks that a launcher started, or else on ranks of our own.

torch is imported late here, so that mistakes in keys and labels do not wait for it.
"""

import os
from collections.abc import Callable
from typing import Any

from roaddet.config.train import TrainSettings
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.launch_env import LaunchEnv, detect_launch_env
from roaddet.engine.distributed.spawn import run_in_processes
from roaddet.engine.task import Job

RunJob = Callable[[Job], None]


def launch[Result](settings: TrainSettings, main: Callable[[RunJob], Result], isolated: bool) -> Result:
    """Call `main` on the main rank alone, with a function that trains a job on all ranks.

    Every rank returns its result. `isolated` jobs never train in the caller's process.
    """
    launch_env = detect_launch_env()
    if launch_env is None:
        return main(lambda job: _run_on_this_node(job, isolated))
    if settings.model.family.is_fitted:
        raise UserError(f"model={settings.model.name} is fitted by one process. Start it without a launcher.")
    return _run_as_rank(settings, main, launch_env)


def _run_on_this_node(job: Job, isolated: bool) -> None:
    from roaddet.engine.run import run_single_process
    from roaddet.models.devices import process_count

    world_size = process_count(job.settings.trainer.device, job.settings.trainer.devices)
    if (nodes := int(os.environ.get("SLURM_JOB_NUM_NODES", 1))) > 1:
        log(f"Only one of this job's {nodes} nodes will train. To use all, start a task a GPU with srun.")
    if world_size > 1 or isolated:
        run_in_processes(job, world_size)
    else:
        run_single_process(job)


def _run_as_rank[Result](
    settings: TrainSettings, main: Callable[[RunJob], Result], launch_env: LaunchEnv
) -> Result:
    """Join the other ranks. The main one broadcasts each job, and then the result."""
    from roaddet.engine.run import distributed_run, run_training
    from roaddet.models.devices import process_count

    with distributed_run(launch_env, settings) as dist_ctx:
        ranks = dist_ctx.local_world_size
        if settings.trainer.devices not in ("auto", ranks):
            raise UserError(
                f"trainer.devices={settings.trainer.devices}, but the launcher started "
                f"{ranks} processes on this node. Leave the key out."
            )
        if (gpus := process_count(settings.trainer.device, "auto")) > ranks:
            log(f"Only {ranks} of this node's {gpus} GPUs will train. Start a task for each.")
        if dist_ctx.is_main:
            return dist_ctx.broadcast(main(lambda job: run_training(dist_ctx.broadcast(job), dist_ctx)))
        message: Any = None
        while isinstance(message := dist_ctx.broadcast(message), Job):
            run_training(message, dist_ctx)
        return message
