"""The folder that a command writes into."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from roaddet.core.console import say, shell_quoted
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import absolute_path
from roaddet.workflows.keys import CommandSettings

# The loader processes of a killed run hold its lock until they notice, within five seconds.
_SECONDS_FOR_LOCK = 6
_SECONDS_BETWEEN_TRIES = 0.05


@contextmanager
def output_folder(command: str, out: Path | None) -> Iterator[Path]:
    """`out`, or a fresh folder under runs/. A folder made here that stays empty is removed again."""
    existed = out is not None and out.exists()
    try:
        folder = out or _fresh_folder(command)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the folder {out or 'runs'}: {first_line(error)}. Pass another out=."
        ) from None
    try:
        yield folder
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The lock is released and then deleted, as Windows demands."""
    lock = FileLock(folder / ".lock")
    for _ in _tries():
        try:
            with _guarding_lock_file(folder), suppress(Timeout):
                lock.acquire(blocking=False)
                break
        except OSError as error:
            raise UserError(f"Cannot write to {folder}: {first_line(error)}. Pass another out=.") from None
    else:
        raise UserError(f"Another run is writing to {folder}. Wait for it, or pass another out=.")
    try:
        yield
    finally:
        with _guarding_lock_file(folder), suppress(OSError):
            lock.release()
            Path(lock.lock_file).unlink()


@contextmanager
def _guarding_lock_file(folder: Path) -> Iterator[None]:
    """Let one process at a time take the lock, or release and delete it.

    Otherwise a second could take it just before it is deleted, and a third then lock a new file beside
    that one. A guard stands for an instant, so one that outlasts the wait was left by a killed process.
    """
    guard = folder / ".lock-guard"
    with suppress(OSError):  # a full disk must not keep the lock from being released
        for _ in _tries():
            with suppress(FileExistsError):
                guard.mkdir()
                break
    try:
        yield
    finally:
        with suppress(OSError):
            guard.rmdir()


def _tries() -> Iterator[None]:
    for _ in range(round(_SECONDS_FOR_LOCK / _SECONDS_BETWEEN_TRIES)):
        yield
        time.sleep(_SECONDS_BETWEEN_TRIES)


def refuse_to_overwrite(settings: CommandSettings, results: Sequence[str]) -> None:
    if settings.out is not None and not settings.overwrite:
        for name in results:
            if (settings.out / name).exists():
                raise UserError(
                    f"{settings.out / name} exists already. Pass another out=, or overwrite=true."
                )


def sign_off(folder: Path, written: Sequence[str], next_command: str, **next_keys: object) -> None:
    say(f"Wrote {', '.join(written)} in {folder}")
    arguments = " ".join(
        f"{shell_quoted(key)}={shell_quoted(str(value))}" for key, value in next_keys.items()
    )
    say(f"Next: roaddet {next_command} {arguments}")


def as_argument(paths: Path | tuple[Path, ...] | None) -> str:
    return f"[{','.join(map(str, paths))}]" if isinstance(paths, tuple) else str(paths or "")


def short_name(path: Path) -> str:
    """For pages, which get passed around and should not give away a user's folders."""
    return "/".join(absolute_path(path).parts[1:][-2:])


def _fresh_folder(command: str) -> Path:
    name = f"{command}-{datetime.now():%Y%m%d-%H%M%S}"
    Path("runs").mkdir(exist_ok=True)
    folder, attempt = Path("runs", name), 1
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            attempt += 1
            folder = Path("runs", f"{name}-{attempt}")
        else:
            return folder
