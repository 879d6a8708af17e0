"""The entry point of each process that `run_in_processes` starts."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from roaddet.core.console import print_any_name
from roaddet.core.errors import Interrupted, JobFailed, UserError, describe_failure
from roaddet.core.files import atomic_write
from roaddet.core.launch_env import LaunchEnv

_SECONDS_BETWEEN_POLLS = 0.2
_SECONDS_FOR_FIRST_ERROR = 5


def main(exchange: Path, parent: int, rank: int, world_size: int) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # until training begins there is nothing to save
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    print_any_name()
    try:
        from roaddet.engine.run import distributed_run, run_single_process, run_training

        job = pickle.loads((exchange / "job").read_bytes())
        if world_size == 1:
            run_single_process(job)
        else:
            launch_env = LaunchEnv(rank, world_size, rank, f"file://{exchange / 'store'}")
            with distributed_run(launch_env, job.settings) as dist_ctx:
                run_training(job, dist_ctx)
    except (Exception, KeyboardInterrupt) as error:
        with atomic_write(exchange / f"error-{rank}", binary=True) as file:
            pickle.dump(_for_parent(error, rank), file)
        if isinstance(error, JobFailed):
            # The first exit ends all ranks, and the one that failed may not have written its error yet.
            time.sleep(_SECONDS_FOR_FIRST_ERROR)
        return 1
    return 0


def _for_parent(error: BaseException, rank: int) -> BaseException:
    if isinstance(error, UserError | JobFailed | Interrupted | KeyboardInterrupt):
        return error
    return JobFailed(describe_failure(error, f"Rank {rank}"))


def _exit_with_parent(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SECONDS_BETWEEN_POLLS)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
