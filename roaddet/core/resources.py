"""The cores and memory that this process may use, which Slurm, Docker and Kubernetes limit with cgroups.

psutil knows no cgroups, and joblib's `cpu_count` reads only the root one, below which Slurm nests its own.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_PROC = Path("/proc/self")
# The first two are cgroup v2's. Above `memory.high` a process is not killed, but throttled to a crawl.
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


def usable_cores() -> int:
    """Count the cores that this process may run on, or its CPU quota, rounded up, if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for cgroup in _cgroups("cpu"):
        match _numbers(cgroup, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """Return the bytes of memory that the machine has, or the tightest limit of this process's cgroups.

    All processes of a job or container share it.
    """
    limits = [limit for cgroup in _cgroups("memory") for limit in _numbers(cgroup, *_MEMORY_LIMITS)]
    return min([psutil.virtual_memory().total, *limits])


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of its visible ancestors, in cgroup v2 and in v1."""
    memberships = re.findall(r"^\d+:([^:\n]*):(.*)$", _read(_PROC / "cgroup"), re.MULTILINE)
    own = {name: PurePosixPath(path) for names, path in memberships for name in names.split(",")}
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", _read(_PROC / "mountinfo"), re.MULTILINE
    )
    for root, mount_point, kind, options in mounts:
        if kind == "cgroup" and controller not in options.split(","):
            continue
        cgroup = own.get(controller if kind == "cgroup" else "")
        # A container may have only a subtree mounted, which begins at `root`.
        if cgroup is not None and cgroup.is_relative_to(_unescaped(root)):
            below = cgroup.relative_to(_unescaped(root))
            yield from (Path(_unescaped(mount_point), folder) for folder in (below, *below.parents))


def _numbers(cgroup: Path, *files: str) -> list[int]:
    """Read the numbers in those of `files` that exist. "max" and -1, which mean no limit, are left out."""
    return [int(word) for name in files for word in _read(cgroup / name).split() if word.isdecimal()]


def _unescaped(path: str) -> str:
    """Decode a path of mountinfo, where spaces and backslashes stand in octal."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # another system, or a controller that is not enabled here
        return ""
