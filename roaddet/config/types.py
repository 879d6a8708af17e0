"""The kinds of value that the commands' keys take."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from roaddet.config.keys import Is, key
from roaddet.core.files import absolute_path, usable_path
from roaddet.core.metadata import MAX_ANCHOR_RATIOS
from roaddet.core.schema import Schema

DATA_ROOT = "${oc.env:ROADDET_DATA,datasets}"  # Hydra fills it in


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or "" in names or len(set(names)) < len(names):
        raise ValueError("list each class once, as in [D00,D10,D20,D40]")
    return names


def stored_path(path: Path) -> Path:
    return absolute_path(usable_path(path))


UserPath = Annotated[Path, AfterValidator(usable_path)]
# A run is resumed from any working directory.
StoredPath = Annotated[Path, AfterValidator(stored_path)]
Paths = UserPath | Annotated[tuple[UserPath, ...], Field(min_length=1)]
StoredPaths = StoredPath | Annotated[tuple[StoredPath, ...], Field(min_length=1)]
Renaming = tuple[tuple[str, str], ...]  # old and new names
Classes = Annotated[tuple[str, ...], AfterValidator(_distinct)]
Threshold = Annotated[float, Field(ge=0.001, le=1)]
# 2022 and 2024 number their classes as 2020 does.
Year = Annotated[Literal[2018, 2020, 2022, 2024], AfterValidator(lambda year: min(year, 2020))]
AnchorCount = Annotated[int, Field(ge=1, le=MAX_ANCHOR_RATIOS)]
LowerCase = BeforeValidator(lambda name: str(name).lower())
OneOrSeveral = BeforeValidator(
    lambda value: value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
)
CombineName = BeforeValidator(
    lambda name: {"minimum": "min", "maximum": "max", "mean": "average"}.get(str(name), name)
)
RuntimeName = Annotated[
    Literal["auto", "torch", "onnx", "openvino"],
    BeforeValidator(lambda name: str(name).lower().replace("onnxruntime", "onnx")),
]
Zoom = Annotated[float, Field(gt=0, le=8)]


class CommandSettings(Schema):
    out: UserPath | None = key(None, "by default a fresh folder under runs/", Is.PATH, Is.MAIN, Is.NOT_STORED)
    overwrite: bool = key(False, "replace an earlier result in out", Is.MAIN, Is.NOT_STORED)
