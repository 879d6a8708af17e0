"""The jobs of a sweep: the names of their folders, and how each ended."""

import hashlib
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from roaddet.core.errors import Interrupted, JobFailed, describe_failure
from roaddet.core.files import read_text, write_text
from roaddet.engine.distributed.submitit_task import exit_to_be_requeued, fail_at_exit, is_submitit_task

FINISHED = "finished"

_LONGEST_NAME = 120


@dataclass(frozen=True)
class Outcomes:
    """Each job's outcome, FINISHED or its error. They are files, as jobs may run on other nodes."""

    folder: Path

    def read(self) -> dict[str, str]:
        return {path.name: read_text(path) for path in sorted(self.folder.glob("[!.]*"))}

    @contextmanager
    def recording(self, out: Path, is_main: bool) -> Iterator[None]:
        """Record the outcome of the job that trains in `out`, and have it requeued if a signal stops it."""

        def record(outcome: str) -> None:
            if is_main and self.folder.exists():  # a cluster's job outlives a sweep that has stopped waiting
                write_text(self.folder / out.name, outcome)

        record("It began, but left no result.")
        try:
            yield
        except Interrupted as interruption:
            if is_submitit_task() and interruption.signal_number != signal.SIGINT:
                exit_to_be_requeued(interruption, is_main)
            raise Interrupted(
                f"Stopped in {out.name}. To go on, run the same command with out={out.parent}.",
                interruption.signal_number,
            ) from None
        except Exception as error:
            failure = describe_failure(error)
            record(failure)
            if is_main:
                print(f"Error: {failure}", file=sys.stderr)
                if is_submitit_task():
                    fail_at_exit()
            raise JobFailed(failure) from None
        record(FINISHED)


def job_name(swept: Sequence[str]) -> str:
    """Name a job by its swept overrides, so that a sweep with more values finds its finished jobs."""
    exact = ",".join(sorted(re.sub(r"='([\w.-]+)'$", r"=\1", override) for override in swept)) or "job"
    name = re.sub(r"[^\w.,=+\[\]-]+", "_", exact, flags=re.ASCII)[:_LONGEST_NAME]
    digest = hashlib.sha256(exact.encode(errors="replace")).hexdigest()[:6]
    return name if name == exact else f"{name}-{digest}"
