"""Rewrite the images' pinned requirements from the environment that the tests ran in (Linux, Python 3.14)."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def needed_by(requirement: Requirement, seen: set[str]) -> Iterator[str]:
    if str(requirement) not in seen:
        seen.add(str(requirement))
        yield canonicalize_name(requirement.name)
        for child in map(Requirement, metadata.requires(requirement.name) or []):
            if not child.marker or any(
                child.marker.evaluate({"extra": e}) for e in requirement.extras or [""]
            ):
                yield from needed_by(child, seen)


def file_of(name: str) -> str:
    if name in ("torch", "torchvision"):
        return "torch.txt"
    return "cuda.txt" if name.startswith(("nvidia-", "cuda-", "triton")) else "requirements.txt"


if __name__ == "__main__":
    names = sorted(set(needed_by(Requirement("roaddet[cluster,export,survey]"), set())) - {"roaddet"})
    for file in set(map(file_of, names)):
        pins = [
            f"{name}=={metadata.version(name).split('+')[0]}\n" for name in names if file_of(name) == file
        ]
        Path(__file__).with_name(file).write_text("# Written by docker/pin.py.\n" + "".join(pins))
