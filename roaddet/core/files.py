"""Reading, listing and atomically writing files."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from roaddet.core.errors import UserError, first_line

_UNFINISHED_SUFFIX = ".roaddet-partial"


@contextmanager
def atomic_write(path: Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".{secrets.token_hex(6)}{_UNFINISHED_SUFFIX}")
    # backslashreplace: file names need not be valid Unicode
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") if binary else partial.open("x", **text) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {first_line(error)}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_unfinished_writes(folder: Path) -> None:
    """Delete what `atomic_write` left behind in a killed process."""
    for partial in folder.glob(f".*{_UNFINISHED_SUFFIX}"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def usable_path(path: Path) -> Path:
    """A user's path with `~` expanded, which the system at least lets us ask about."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (this leaves ~unknown alone)
    try:
        path.exists()
    except OSError as error:
        raise UserError(f"Cannot use the path {path}: {first_line(error)}.") from None
    return path


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {first_line(error)}.") from None


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder` in name order, hidden ones aside. Follows links, but not in circles."""
    files: list[Path] = []

    def visit(current: Path, ancestors: frozenset[Path]) -> None:
        real = current.resolve()
        if real in ancestors:
            return
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            raise UserError(f"Cannot list {current}: {first_line(error)}.") from None
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                visit(current / entry.name, ancestors | {real})
            else:
                files.append(current / entry.name)

    visit(folder, frozenset())
    return files
