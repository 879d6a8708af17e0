"""Ending a task that submitit started, so that Slurm requeues its job or shows that it failed."""

import atexit
import os
import signal
import subprocess
import sys
from typing import NoReturn

from roaddet.core.console import log
from roaddet.core.errors import Interrupted


def is_submitit_task() -> bool:
    return "SUBMITIT_EXECUTOR" in os.environ


def fail_at_exit() -> None:
    """Exit with status 1 once submitit has stored the result. Hydra hides a job's error from it."""
    atexit.register(os._exit, 1)


def exit_to_be_requeued(interruption: Interrupted, is_main: bool) -> NoReturn:
    """End a task of submitit whose run is saved, and requeue its job unless that was cancelled."""
    import submitit

    if not is_main:
        sys.exit(0)  # on a failing status, Slurm may kill the main rank before it has requeued
    log(interruption.message)
    job = submitit.JobEnvironment()
    if job.cluster != "slurm" or _is_running(job.job_id):
        # submitit requeues on its warning signal alone. It ignores the SIGTERM of a pre-emption.
        signal.raise_signal(signal.Signals[f"SIG{job.USR_SIG}"])
    sys.exit(128 + interruption.signal_number)


def _is_running(job_id: str) -> bool:
    """Whether Slurm has neither ended nor requeued the job. Requeueing an ended one would undo scancel."""
    shown = subprocess.run(["scontrol", "show", "job", job_id], stdout=subprocess.PIPE, check=False)
    return b"JobState=RUNNING" in shown.stdout
