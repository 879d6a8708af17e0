"""combination.json: models, their TTA and tiling, and the thresholds that were fitted for them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from roaddet.core.errors import UserError
from roaddet.core.files import file_digest, read_json, write_json
from roaddet.core.schema import Schema, Share, Tile, Tta, explain

FILE_NAME = "combination.json"
_MAX_BYTES = 2**24


class Member(Schema):
    file: str  # from the combination's own folder
    sha256: str


class Combination(Schema):
    format_version: Literal[1]
    weights: Annotated[tuple[Member, ...], Field(min_length=1)]
    tta: Tta
    tile: Tile
    thresholds: dict[str, Share]


def model_digest(path: Path) -> str:
    """Return the file's digest, with that of the tensors beside an OpenVINO file."""
    parts = [path, path.with_suffix(".bin")] if path.suffix.lower() == ".xml" else [path]
    return "+".join(map(file_digest, parts))


def is_combination(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def write(
    path: Path, home: Path, weights: Sequence[Path], tta: Tta, tile: Tile, thresholds: Mapping[str, float]
) -> None:
    """Write the file, which will find `weights` once it lies in the folder `home`."""
    home = home.resolve()
    members = [{"file": _path_from(home, file.resolve()), "sha256": model_digest(file)} for file in weights]
    write_json(
        path, {"format_version": 1, "weights": members, "tta": tta, "tile": tile, "thresholds": thresholds}
    )


def _path_from(home: Path, file: Path) -> str:
    """Spell the way to `file`, which is absolute only if it leads to another of Windows' drives."""
    return Path(os.path.relpath(file, home) if file.drive == home.drive else file).as_posix()


def read(path: Path) -> tuple[Combination, list[Path]]:
    """Read a combination and the paths of its weights, which must be the files that it was fitted for."""
    fields = read_json(path, _MAX_BYTES)
    try:
        combination = Combination.model_validate(fields)
    except ValidationError as error:
        raise UserError(
            f"{path} is not a combination that `evaluate` wrote: {explain(error, fields)}."
        ) from None
    files = [path.resolve().parent / member.file for member in combination.weights]
    for member, file in zip(combination.weights, files, strict=True):
        if not file.is_file():
            raise UserError(f"{path} needs {file}, which does not exist. Move the two together.")
        if model_digest(file) != member.sha256:
            raise UserError(f"{file} has changed since {path} was fitted. Fit the thresholds again.")
    return combination, files
