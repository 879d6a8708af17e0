"""How long a command takes to answer when it has nothing to compute."""

import statistics
import subprocess
import sys
from functools import partial

from benchmarks.harness import Bench, Table, seconds_of

EXIT_STATUSES = {"train --help": 0, "train trainer.epoch=3": 2}


def measure(bench: Bench) -> Table:
    def run(arguments: str) -> None:
        command = [sys.executable, "-m", "roaddet", *arguments.split()]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode != EXIT_STATUSES[arguments]:
            raise RuntimeError(process.stderr)

    table = Table("Command", "Seconds")
    for arguments in EXIT_STATUSES:
        table.add(
            f"`roaddet {arguments}`", f"{statistics.median(seconds_of(partial(run, arguments), 5)):.2f}"
        )
    return table
