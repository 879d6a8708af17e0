"""Starting a job's ranks on one node, with torch.distributed.elastic.

Each runs `rank.py` and gets the job as a value. Replaying the command line, or `multiprocessing`, would
restart a sweep or a user's script in each.
"""

import logging
import os
import pickle
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from roaddet.core.errors import Interrupted, JobFailed
from roaddet.core.resources import usable_cores
from roaddet.core.signals import STOP_SIGNALS, handling
from roaddet.engine.task import Job

_SECONDS_BETWEEN_POLLS = 0.05


def run_in_processes(job: Job, world_size: int) -> None:
    """Train `job` and wait for its ranks. If one fails, end the others and raise its error."""
    logging.getLogger("torch.distributed.elastic.multiprocessing").setLevel(logging.CRITICAL)
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SubprocessContext

    defaults = {"OMP_NUM_THREADS": str(max(1, usable_cores() // world_size))}
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    python_path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    environments = {rank: defaults | dict(os.environ) | python_path for rank in range(world_size)}

    with tempfile.TemporaryDirectory(prefix="roaddet-") as exchange:
        Path(exchange, "job").write_bytes(pickle.dumps(job))
        command = "-P", "-m", "roaddet.engine.distributed.rank", exchange, os.getpid()
        arguments = {rank: (*command, rank, world_size) for rank in range(world_size)}
        ranks = SubprocessContext("rank", sys.executable, arguments, environments, DefaultLogsSpecs(exchange))

        def forward(number: int) -> None:
            if sys.platform != "win32":  # where the console sends Ctrl-C to the ranks too
                for rank in ranks.subprocess_handlers.values():
                    rank.proc.send_signal(number)

        with closing(ranks):
            # On the main thread, elastic would replace the caller's signal handlers for good.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(ranks.start).result()
            with handling(forward):
                result = ranks.wait(period=_SECONDS_BETWEEN_POLLS)
        if result and result.failures:
            raise _first_cause(Path(exchange), min(result.failures.values(), key=lambda f: f.timestamp))


def _first_cause(exchange: Path, first_failure: Any) -> BaseException:
    """Return the error that began a failure. A killed rank leaves none, and the others' only follow."""
    rank, status = first_failure.local_rank, first_failure.exitcode
    if -status in STOP_SIGNALS:
        return Interrupted("Stopped before training began.", -status)
    if status < 0:
        name = first_failure.signal_name()
        hint = " The system may have run out of memory." if name == "SIGKILL" else ""
        return JobFailed(f"Rank {rank} was killed by {name}.{hint}")
    errors = [pickle.loads(path.read_bytes()) for path in sorted(exchange.glob("error-*"))]
    own_errors = [error for error in errors if not isinstance(error, JobFailed)]
    return next(iter(own_errors + errors), JobFailed(f"Rank {rank} ended with status {status}."))
