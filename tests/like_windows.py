"""Runs roaddet's command lines on Linux, under a simulation of Windows' rules.

POSIX-only names are gone, processes are spawned, an open file can be neither deleted nor renamed, some
characters are forbidden in names, and text must name its encoding. It is no substitute for a run on Windows.
"""

import json
import multiprocessing
import os
import re
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path


def open_files():
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if link.is_file():
                yield link.readlink()


def enforce_file_rules(event, arguments):
    count = {"open": 1, "os.mkdir": 1, "os.remove": 1, "os.rename": 2, "shutil.rmtree": 1}.get(event, 0)
    paths = [Path(os.fsdecode(path)).absolute() for path in arguments[:count] if not isinstance(path, int)]
    for path in filter(lambda path: path.is_relative_to(Path.cwd()), paths):
        if re.search(r'[<>:"|?*]|[. ]$', path.name):
            raise OSError(22, "The filename syntax is incorrect", str(path))
        if event not in ("open", "os.mkdir") and any(file.is_relative_to(path) for file in open_files()):
            print(f"In use: {path}", file=sys.stderr)  # the caller may swallow the error
            raise PermissionError(13, "The file is being used by another process", str(path))


if __name__ == "__main__":
    import torch  # noqa: F401 (its Linux build needs the names that go below)

    multiprocessing.set_start_method("spawn")
    multiprocessing.context._concrete_contexts["fork"] = multiprocessing.get_context("spawn")
    for name in ("fork", "sched_getaffinity", "setsid", "killpg", "getpgid"):
        delattr(os, name)
    for name in ("SIGUSR1", "SIGUSR2", "SIGHUP", "SIGALRM"):
        delattr(signal, name)
    warnings.filterwarnings("error", category=EncodingWarning, module="roaddet")
    sys.addaudithook(enforce_file_rules)

    from roaddet.cli.main import run
    from roaddet.core.console import print_any_name

    print_any_name()
    sys.exit(any(run(command) for command in json.loads(sys.argv[1])))
