"""The limits, read from synthetic /proc and /sys trees laid out as each system lays out its own."""

import os
from types import SimpleNamespace

import psutil
import pytest

from roaddet.core import resources
from roaddet.core.resources import usable_cores, usable_memory

GIB = 2**30
V1_UNLIMITED = 9223372036854771712
V2 = ["/ {sys} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"]
V1 = [
    "{root} {sys}/cpuset rw shared:8 - cgroup cgroup rw,cpuset",
    "{root} {sys}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct",
    "{root} {sys}/memory rw - cgroup cgroup rw,memory",
    "/ {sys}/unified rw - cgroup2 cgroup2 rw",
]
JOB = "system.slice/slurmstepd.scope/job_7"
OLD_JOB = "slurm/uid_1000/job_7"

SYSTEMS = {
    "slurm on v2 limits the job, three levels above the task": (
        f"0::/{JOB}/step_0/user/task_0",
        V2,
        {
            f"{JOB}/memory.max": 16 * GIB,
            f"{JOB}/step_0/user/memory.max": 32 * GIB,
            f"{JOB}/step_0/user/task_0/memory.max": "max",
            f"{JOB}/cpu.max": "max 100000",
            "system.slice/slurmstepd.scope/job_8/memory.max": GIB,
        },
        (64, 16),
    ),
    "slurm on v1": (
        f"5:memory:/{OLD_JOB}/step_0/task_0\n4:cpu,cpuacct:/\n3:cpuset:/{OLD_JOB}\n0::/system.slice",
        V1,
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            f"memory/{OLD_JOB}/memory.limit_in_bytes": 24 * GIB,
            f"memory/{OLD_JOB}/step_0/task_0/memory.limit_in_bytes": V1_UNLIMITED,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
        (64, 24),
    ),
    "docker on v2 shows its cgroup as the root": (
        "0::/",
        V2,
        {"memory.max": 4 * GIB, "memory.high": "max", "cpu.max": "250000 100000"},
        (3, 4),
    ),
    "docker on v1 mounts only its own cgroup": (
        "5:memory:/docker/a\\x2db\n4:cpu,cpuacct:/docker/a\\x2db",
        [mount.replace("{root}", "/docker/a\\134x2db") for mount in V1],
        {
            "memory/memory.limit_in_bytes": 2 * GIB,
            "cpu,cpuacct/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
        (1, 2),
    ),
    "kubernetes limits the pod more than its container": (
        "0::/kubepods/pod1/cri-containerd:c",
        V2,
        {
            "kubepods/pod1/cpu.max": "400000 100000",
            "kubepods/pod1/cri-containerd:c/cpu.max": "800000 100000",
            "kubepods/pod1/cri-containerd:c/memory.max": 8 * GIB,
            "kubepods/pod1/cri-containerd:c/memory.high": 7 * GIB,
        },
        (4, 7),
    ),
    "limits above the hardware": ("0::/", V2, {"memory.max": 999 * GIB, "cpu.max": "99000 1000"}, (64, 512)),
    "the mounted subtree is another's": (
        "5:memory:/mine",
        [mount.replace("{root}", "/other") for mount in V1],
        {"memory/memory.limit_in_bytes": GIB},
        (64, 512),
    ),
}


@pytest.fixture
def proc(tmp_path, monkeypatch):
    """An empty /proc/self, on a machine with 64 cores and 512 GiB."""
    monkeypatch.setattr(resources, "_PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * GIB))
    return tmp_path


@pytest.mark.parametrize(("memberships", "mounts", "files", "expected"), SYSTEMS.values(), ids=SYSTEMS)
def test_the_tightest_limit_counts(proc, memberships, mounts, files, expected):
    lines = ["/ / rw - ext4 /dev/sda1 rw", *(m.format(root="/", sys=f"{proc}/c\\040group") for m in mounts)]
    (proc / "mountinfo").write_text("".join(f"36 27 0:32 {line}\n" for line in lines))
    (proc / "cgroup").write_text(memberships + "\n")
    for name, content in files.items():
        (proc / "c group" / name).parent.mkdir(parents=True, exist_ok=True)
        (proc / "c group" / name).write_text(f"{content}\n")
    assert (usable_cores(), usable_memory() / GIB) == expected


def test_a_system_without_proc_or_affinity_has_all_its_hardware(proc, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    assert (usable_cores(), usable_memory()) == (10, 512 * GIB)
