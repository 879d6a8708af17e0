"""What the NVIDIA driver and Slurm say of GPUs, which can be asked without loading torch."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# nvidia-smi alone would miss GPUs that torch can use: a container without the `utility` capability has only
# the first of these files, ROCm has the second, and WSL the third, often with nvidia-smi off the PATH.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_SLURM_ID_LISTS = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")
_SLURM_COUNTS = ("SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET")
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Driver:
    """The NVIDIA driver and its GPUs, as far as nvidia-smi tells."""

    version: int | None = None  # 535 for 535.104.05
    capabilities: tuple[int, ...] = ()  # 70 for a V100's 7.0


def find_driver() -> Driver | None:
    """Ask nvidia-smi. Returns None if it is missing or shows no GPU."""
    # An old driver refuses the field compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        if rows := _nvidia_smi(f"--query-gpu={fields}", "--format=csv,noheader"):
            version = re.search(r"\b(\d{3})\.\d", rows)
            capabilities = re.findall(r", *(\d\d?)\.(\d)\s*$", rows, re.MULTILINE)
            return Driver(int(version[1]) if version else None, tuple(int(a + b) for a, b in capabilities))
    return Driver() if _nvidia_smi("-L") else None


def gpus_are_hidden() -> bool:
    """Tell whether CUDA_VISIBLE_DEVICES is empty or -1, which is how a user asks for the CPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def slurm_gpus() -> str | None:
    """Return the variable, as NAME=value, that shows that Slurm allotted GPUs, or None if it did not."""
    # The others are the whole job's, and this node may have none of its GPUs.
    names = (
        ["SLURM_GPUS_ON_NODE"] if os.environ.get("SLURM_GPUS_ON_NODE") else _SLURM_ID_LISTS + _SLURM_COUNTS
    )
    for name in names:
        value = os.environ.get(name, "")
        # In a list, 0 is the first GPU. A count may follow a type, as in v100:2.
        if re.search(r"\d" if name in _SLURM_ID_LISTS else r"(^|:)[1-9]\d*(,|$)", value):
            return f"{name}={value}"
    return None


def is_cpu_job() -> bool:
    """Tell whether this is a Slurm job that was allotted no GPU, whatever its node has."""
    # CUDA_VISIBLE_DEVICES is all that an old Slurm sets, to NoDevFiles if it allotted none.
    names_gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "NoDevFiles") != "NoDevFiles"
    return "SLURM_JOB_ID" in os.environ and not slurm_gpus() and not names_gpus


def may_have_gpus() -> bool:
    """Tell whether there is any sign of a GPU. Importing torch to ask it takes seconds."""
    has_driver = any(Path(file).exists() for file in _DRIVER_FILES) or shutil.which("nvidia-smi")
    return bool(sys.platform != "linux" or has_driver or slurm_gpus())


def _nvidia_smi(*arguments: str) -> str:
    """Run nvidia-smi and return its output, which is empty unless that tells of GPUs."""
    try:
        result = subprocess.run(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    output = result.stdout.decode(errors="replace").strip()
    # After an update, a loaded driver and its library differ until the next boot. Its GPUs are there.
    if "version mismatch" in output:
        return output.splitlines()[0]
    return output if result.returncode == 0 and not output.startswith("No devices") else ""
