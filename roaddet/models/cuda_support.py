"""Diagnosing why torch cannot use the NVIDIA GPUs at hand, and naming the build of it that could."""

import re
import warnings
from collections.abc import Iterable

import torch

from roaddet.core import gpus
from roaddet.core.errors import first_line

# From PyTorch's RELEASE.md for 2.11 to 2.14, and NVIDIA's table of minor version compatibility.
_OLDEST_DRIVER = {12: 525, 13: 580}  # for each major version of CUDA
_CU126_CAPABILITIES = range(50, 100)  # Maxwell to Hopper
_CU130_OLDEST_CAPABILITY = 75  # Turing


def cuda_problem(indices: Iterable[int]) -> str | None:
    """Return the cause and the fix, if GPUs are at hand and torch cannot run on those with these indices.

    GPUs are at hand if the driver shows some or Slurm allotted some, unless the user has hidden them.
    """
    with warnings.catch_warnings(action="ignore"):  # torch only warns, and at length
        if torch.cuda.is_available():
            return _missing_kernels(indices)
        if gpus.gpus_are_hidden():
            return None
        # torch counts through the driver's management library, which works where CUDA does not.
        if driver := gpus.find_driver() or (gpus.Driver() if torch.cuda.device_count() else None):
            return f"{_why_unavailable(driver)}\n{_advice(driver)}"
    if allotted := gpus.slurm_gpus():
        return (
            f"Slurm allotted GPUs ({allotted}), but no NVIDIA driver shows any here. Start a container with "
            "--nv (Apptainer) or --gpus all (Docker), and in an salloc shell start the command with srun.\n"
            f"torch {torch.__version__} is installed. For V100s, or a driver older than "
            f"{_OLDEST_DRIVER[13]}, the right build is:\n{_install_line('cu126')}"
        )
    return None


def _missing_kernels(indices: Iterable[int]) -> str | None:
    built_for = torch.cuda.get_arch_list()
    if torch.version.cuda is None or not built_for:  # ROCm names its architectures otherwise
        return None

    def has_kernels(index: int) -> bool:
        return any(_runs_on(architecture, _capability(index)) for architecture in built_for)

    lacking = next((n for n in indices if n < torch.cuda.device_count() and not has_kernels(n)), None)
    if lacking is None:
        return None
    visible = range(torch.cuda.device_count())
    driver = gpus.Driver((gpus.find_driver() or gpus.Driver()).version, tuple(map(_capability, visible)))
    others = "\nOr choose the other GPUs with CUDA_VISIBLE_DEVICES." if any(map(has_kernels, visible)) else ""
    return (
        f"torch {torch.__version__} has no kernels for GPU {lacking}, which is sm_{_capability(lacking)}, "
        f"only for {', '.join(built_for)}.\n{_advice(driver)}{others}"
    )


def _capability(index: int) -> int:
    major, minor = torch.cuda.get_device_capability(index)
    return 10 * major + minor


def _runs_on(architecture: str, capability: int) -> bool:
    # Binary code (sm_80) runs on later GPUs of its major version, and PTX (compute_80) on all later ones.
    built = int(re.findall(r"\d+", architecture)[0])
    return built <= capability and (architecture.startswith("compute") or built // 10 == capability // 10)


def _why_unavailable(driver: gpus.Driver) -> str:
    name, cuda = f"torch {torch.__version__}", torch.version.cuda
    if cuda is None:
        return f"The NVIDIA driver shows GPUs, but {name} is built without CUDA."
    needed = _OLDEST_DRIVER.get(int(cuda.partition(".")[0]), 0)
    if driver.version and driver.version < needed:
        return (
            f"NVIDIA driver {driver.version} is too old for {name}, whose CUDA {cuda} needs driver {needed}."
        )
    reason = ""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        reason = f" ({first_line(error).partition('. ')[0]})"
    return (
        f"The NVIDIA driver shows GPUs, but {name} cannot start CUDA {cuda}{reason}. "
        "Check CUDA_VISIBLE_DEVICES, and reboot if the driver was just updated."
    )


def _advice(driver: gpus.Driver) -> str:
    """Name the build that suits the driver and its GPUs. Where little is known, cu126 suits the most."""
    cards = driver.capabilities
    if cards and min(cards) < _CU126_CAPABILITIES.start:
        return f"No build of torch supports sm_{min(cards)}."
    suits_cu130 = bool(cards) and min(cards) >= _CU130_OLDEST_CAPABILITY
    suits_cu126 = all(card in _CU126_CAPABILITIES for card in cards)
    is_new = (driver.version or 0) >= _OLDEST_DRIVER[13]
    build, cuda = ("cu130", 13) if suits_cu130 and (is_new or not suits_cu126) else ("cu126", 12)
    if driver.version and driver.version < _OLDEST_DRIVER[cuda]:
        return f"Update the driver to {_OLDEST_DRIVER[cuda]} or newer. Its build is:\n{_install_line(build)}"
    return f"The build for this driver and these GPUs is:\n{_install_line(build)}"


def _install_line(build: str) -> str:
    # Without --force-reinstall, pip keeps any build of the same version.
    index = f"https://download.pytorch.org/whl/{build}"
    return f"  pip install --force-reinstall torch torchvision --index-url {index}"
