"""Reading and atomically writing files."""

import hashlib
import io
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from roaddet.core.errors import UserError, first_line

MAX_LABEL_BYTES = 2**30
MAX_IMAGE_LABEL_BYTES = 2**26  # LabelMe embeds the image
_UNFINISHED_SUFFIX = ".roaddet-partial"
_PAUSES_FOR_READERS = (0.05, 0.15, 0.3, 0.5, 1, 2)
# backslashreplace: file names need not be valid Unicode
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn an OSError into a UserError. A full disk or a forbidden folder is the user's to mend."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {first_line(error)}.") from None


@contextmanager
def atomic_write(path: Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".{secrets.token_hex(6)}{_UNFINISHED_SUFFIX}")
    with writing_to(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") if binary else partial.open("x", **_TEXT) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            rename(partial, path)
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def growing_file(path: Path, unfinished: Path) -> Iterator[IO[str]]:
    """Write like `atomic_write`, but leave the lines so far in `unfinished` if a long job is stopped."""
    with writing_to(path):
        with unfinished.open("w", buffering=1, **_TEXT) as file:
            yield file
            os.fsync(file.fileno())
        rename(unfinished, path)


def rename(source: Path, target: Path) -> None:
    """Rename, with a few retries: Windows refuses while a virus scanner or viewer reads either file."""
    for seconds in _PAUSES_FOR_READERS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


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
    """Return a user's path with `~` expanded, which the system at least lets us ask about."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (this leaves ~unknown alone)
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except OSError as error:
        raise UserError(f"Cannot use the path {path}: {first_line(error)}.") from None
    return path


def as_tuple(paths: Path | tuple[Path, ...] | None) -> tuple[Path, ...]:
    return (paths,) if isinstance(paths, Path) else paths or ()


def absolute_path(path: Path) -> Path:
    """Make a path absolute. `resolve` would follow a linked images folder away from its labels."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def common_folder(folders: Sequence[Path]) -> Path:
    """Return the deepest folder that is or holds each of these absolute ones."""
    for folder in (folders[0], *folders[0].parents):
        if all(each.is_relative_to(folder) for each in folders):
            return folder
    drives = " and ".join(sorted({folder.anchor for folder in folders}))
    raise UserError(f"These files lie on {drives}. Give those of one drive at a time.")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise UserError(
                f"{path} has {size / 2**20:,.0f} MiB, and such a file may have {limit // 2**20:,}."
            )
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}.") from None


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    """Read UTF-8 text, with every kind of line ending as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path, limit: int = MAX_LABEL_BYTES, parse: Callable[[bytes], Any] = json.loads) -> Any:
    try:
        return parse(read_bytes(path, limit))
    except RecursionError:
        raise UserError(f"{path} is not valid JSON: it is nested hundreds of levels deep.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {first_line(error)}.") from None


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}.") from None
