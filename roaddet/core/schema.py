"""The base of all validated values: settings, and the metadata in a weights file."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from roaddet.core.task_table import DETECTION, task_spec

_SMALLEST_TILE = 64
DEVICE_NAMES = r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?"
DEVICE_CHOICES = "auto, cpu, cuda, cuda:N or mps"

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Schema(BaseModel):
    # defer_build: a command pays only for the schemas that it uses
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def height_and_width(value: Any, task: str, step: int | None = None) -> Any:
    """Check an input's size for a task. `step` is that of a model whose sides are coarser than the task's."""
    size = [value, value] if isinstance(value, int) else value
    if not isinstance(size, list | tuple) or len(size) != 2 or not all(isinstance(s, int) for s in size):
        raise ValueError("give one side such as 512, or [height,width] such as [384,640]")
    spec = task_spec(task)
    sides = spec.input_sides
    step = step or sides.step
    for side in size:
        if not sides[0] <= side <= sides[-1]:
            raise ValueError(f"a side must be from {sides[0]} to {sides[-1]} for a {spec.noun}")
        if side % step:
            below = side - side % step
            raise ValueError(
                f"a side must be a multiple of {step}; the nearest are {below} and {below + step}"
            )
    return size


def _image_size(value: Any, info: ValidationInfo) -> Any:
    return height_and_width(value, info.data.get("task", DETECTION.name))


def _device_name(value: Any) -> Any:
    if not re.fullmatch(DEVICE_NAMES, str(value)):
        raise ValueError(f"should be {DEVICE_CHOICES}")
    return value


def _tta(value: Any) -> Any:
    if not isinstance(value, bool) and value != "flip":
        raise ValueError("should be true (mirrored and shrunk), flip or false")
    return value


def _tile(value: Any) -> Any:
    if not isinstance(value, bool) and not (isinstance(value, int) and value >= _SMALLEST_TILE):
        raise ValueError(f"should be true, false, or a tile's side from {_SMALLEST_TILE} pixels")
    return value


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the lower end first")
    return pair


Rising = AfterValidator(_rising)
Tta = Annotated[bool | Literal["flip"], BeforeValidator(_tta)]
Tile = Annotated[bool | int, BeforeValidator(_tile)]
ImageSize = Annotated[tuple[int, int], BeforeValidator(_image_size)]
DeviceName = Annotated[str, BeforeValidator(_device_name)]


def explain(error: ValidationError, values: Any) -> str:
    """Describe the first problem with `values`, as `key=value: reason`."""
    problems = error.errors()

    def key_of(location: tuple[int | str, ...]) -> str:
        # A location also names list positions and members of unions; only the mapping keys are the user's.
        keys, node = [], values
        for part in location:
            if not isinstance(node, dict):
                break
            keys.append(str(part))
            node = node.get(part)
        return ".".join(keys)

    first = problems[0]
    key = key_of(first["loc"])
    reasons = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        for problem in problems
        if key_of(problem["loc"]) == key
    )
    subject = key if isinstance(first["input"], dict) else f"{key}={first['input']}"
    return f"{subject}: {', or '.join(reasons)}".removeprefix(": ")
