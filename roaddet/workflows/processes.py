"""Starting and watching a job's processes on one node.

Each gets the job as a value. Replaying the command line would restart a sweep, or a user's script, in each.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from roaddet.core.errors import Interrupted, JobFailed
from roaddet.core.resources import usable_cores
from roaddet.core.signals import STOP_SIGNALS, handling
from roaddet.workflows.job import Job

_SECONDS_BETWEEN_LOOKS = 0.05
# After one rank has failed, for the others to leave by themselves.
_SECONDS_TO_FOLLOW = 5


def run_in_processes(job: Job, count: int) -> None:
    """Returns when all have finished. If one fails, ends the others and raises its error."""
    with tempfile.TemporaryDirectory(prefix="roaddet-") as name:
        exchange = Path(name)
        (exchange / "job").write_bytes(pickle.dumps(job))
        with _started(exchange, count) as ranks:

            def forward(number: int) -> None:
                for process in ranks:
                    process.send_signal(number)

            with handling(forward):
                statuses = _wait(ranks)
        if any(status != 0 for status in statuses):
            raise _first_cause(exchange, statuses)


@contextmanager
def _started(exchange: Path, count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    defaults = {"OMP_NUM_THREADS": str(max(1, usable_cores() // count))}
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    environment = (
        defaults | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    )
    ranks: list[subprocess.Popen[bytes]] = []
    try:
        for rank in range(count):
            command = [
                sys.executable,
                "-P",
                "-m",
                "roaddet.workflows.rank",
                str(exchange),
                str(rank),
                str(count),
            ]
            # A session of its own, or Ctrl-C would arrive twice. The pipe's closing tells it that we died.
            ranks.append(
                subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
            )
        yield ranks
    finally:
        for process in ranks:
            with process:
                process.kill()


def _wait(ranks: Sequence[subprocess.Popen[bytes]]) -> list[int | None]:
    """The exit statuses. None for a rank that did not follow a failed one in time."""
    deadline = float("inf")
    while None in (statuses := [process.poll() for process in ranks]) and time.monotonic() < deadline:
        if any(statuses):
            deadline = min(deadline, time.monotonic() + _SECONDS_TO_FOLLOW)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return statuses


def _first_cause(exchange: Path, statuses: Sequence[int | None]) -> BaseException:
    """A rank that died says nothing, and what the others say only follows from its death."""
    for rank, status in enumerate(statuses):
        if status and status < 0:
            if -status in STOP_SIGNALS:
                return Interrupted("Stopped before training began.", -status)
            hint = " The system may have run out of memory." if -status == signal.SIGKILL else ""
            return JobFailed(f"Rank {rank} was killed by {signal.Signals(-status).name}.{hint}")
    errors = [pickle.loads(path.read_bytes()) for path in sorted(exchange.glob("error-*"))]
    own_errors = [error for error in errors if not isinstance(error, JobFailed)]
    ended = next(f"Rank {rank} ended with status {status}." for rank, status in enumerate(statuses) if status)
    return next(iter(own_errors + errors), JobFailed(ended))
