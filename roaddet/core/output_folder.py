"""The folder that a command writes into: its lock, its staging folder and the record of what it wrote."""

import errno
import itertools
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line
from roaddet.core.files import file_digest, remove_unfinished_writes, rename, write_text, writing_to
from roaddet.core.output_record import (
    ANY_CONTENT,
    CONVERT,
    RECORD,
    RUNS,
    UNFINISHED_MARK,
    OutputRecord,
    read_record,
    released_files,
)

_LOCK, _STAGING = ".lock", ".roaddet-staging"
_DISK_ERRORS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG})


class OutputFolder:
    """One command's files in `out`, or else in a fresh folder under runs/.

    It replaces or deletes only what the folder's record lists, and none of the command's `inputs`. The record
    is read anew each time, so a copy of this object serves in another process while this one holds the lock.
    """

    def __init__(
        self, command: str, out: Path | None, overwrite: bool = False, inputs: Iterable[Path] = ()
    ) -> None:
        self.path = out or Path(RUNS, f"{command.partition('-')[0]}-{datetime.now():%Y%m%d-%H%M%S}")
        self._command = command
        self._is_fresh = out is None
        self._overwrite = overwrite
        self._inputs = {Path(os.path.realpath(path)) for path in inputs}

    def protect(self, files: Iterable[Path]) -> None:
        """Add files to the inputs."""
        real = cache(os.path.realpath)
        self._inputs.update(Path(real(file.parent), file.name) for file in files)

    def check(self, names: Collection[str]) -> None:
        """Refuse, before the work is done, if these files could not be written."""
        if self._is_fresh:
            return
        with writing_to(self.path):
            earlier = self._replaceable(read_record(self.path), names)
            taken = [name for name in names if os.path.lexists(self.path / name)]
            if not self._overwrite and (found := [*taken, *earlier]):
                raise UserError(
                    f"{self.path / found[0]} exists already. Pass another out=, or overwrite=true."
                )
            self._refuse_obstacles(names, earlier)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Hold the folder, and yield a staging folder whose files then replace the earlier result."""
        with self.held(), self.staging() as staging:
            self.check(())
            yield staging

    @contextmanager
    def held(self, wait_seconds: float = 0) -> Iterator[None]:
        """Lock the folder, and clear away what a killed command left in it."""
        with ExitStack() as stack:
            self.path = stack.enter_context(locked_folder(self.path, self._is_fresh, wait_seconds))
            with writing_to(self.path):
                _clear_leftovers(self.path)
                if _is_empty(self.path):
                    self._save(OutputRecord(was_empty=True))
            if self._is_fresh:
                _clear_abandoned(self.path.parent)
            try:
                yield
            except OSError as error:
                if error.errno not in _DISK_ERRORS:
                    raise
                raise UserError(f"Cannot write to {self.path}: {first_line(error)}.") from None
            finally:
                with suppress(OSError, UserError):
                    _clear_leftovers(self.path)
                    self._forget_missing()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a hidden folder. If all goes well, its files replace this command's earlier ones."""
        with self.scratch() as staging:
            try:
                yield staging
            except UserError as error:  # name the file as the user knows it
                error.args = (str(error).replace(str(staging), str(self.path)),)
                raise
            with writing_to(self.path):
                self._publish(staging)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a hidden folder that is deleted afterwards, at the latest by the next command."""
        with writing_to(self.path):
            folder = _make_numbered(self.path / _STAGING / str(os.getpid()))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def reserve(self, names: Collection[str]) -> None:
        """Record files that are written in place, as they must outlast a command that is stopped."""
        with writing_to(self.path):
            record = read_record(self.path)
            earlier = self._replaceable(record, names)
            self._refuse_obstacles(names, earlier)
            for name in names:
                if name in earlier and not _matches(self.path / name, earlier[name]):
                    rename(self.path / name, backup := _backup_of(self.path / name))
                    _tell_of_backups([backup])
            self._save(_with_files(record, self._command, dict.fromkeys(names, ANY_CONTENT)))

    def clear(self) -> None:
        """Delete this command's files."""
        with self.staging():
            pass

    def _publish(self, staging: Path) -> None:
        """Move the earlier files out and the staged ones in, or undo it all."""
        # Labels and graphs lie at the top, and appear after the images and tensors that they name.
        staged = sorted((p for p in staging.rglob("*") if p.is_file()), key=lambda p: (-len(p.parts), p))
        new = {path.relative_to(staging).as_posix(): file_digest(path) for path in staged}
        for path in (path for path in staged if path.parent == staging):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        record = read_record(self.path)
        earlier, backups = self._replaceable(record, new), []
        with self.scratch() as trash, ExitStack() as undo:

            def move(source: Path, target: Path) -> None:
                with writing_to(target if source.is_relative_to(staging) else source):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    rename(source, target)
                undo.callback(rename, target, source)

            mark = self.path / UNFINISHED_MARK
            if self._command == CONVERT:  # half a data set would read like a whole one
                if not mark.exists():
                    undo.callback(mark.unlink, missing_ok=True)
                write_text(mark, json.dumps(sorted({name.partition("/")[0] for name in (*earlier, *new)})))
            undo.callback(self._remove_empty_folders, new)
            for number, (name, digest) in enumerate(reversed(earlier.items())):
                if _matches(path := self.path / name, digest, new.get(name)):
                    move(path, trash / str(number))
                else:
                    backups.append(_backup_of(path))
                    move(path, backups[-1])
            self._refuse_obstacles(new, ())
            # Before the files, so that none is ever there unrecorded.
            self._save(_with_files(record, self._command, new))
            undo.callback(self._save, record)
            for name in new:
                move(staging / name, self.path / name)
            undo.pop_all()
            if self._command == CONVERT:
                mark.unlink()
        self._remove_empty_folders(earlier)
        _tell_of_backups(backups)

    def _replaceable(self, record: OutputRecord, names: Collection[str]) -> dict[str, str]:
        """Return the digests of the files that make way for `names`, by their own names."""
        files = record.files.get(self._command, {})
        if self._overwrite:
            others = {name: digest for own in record.files.values() for name, digest in own.items()}
            if set(files.values()) <= {ANY_CONTENT}:
                released = released_files(self.path, self._command, names)
                files = {name: digest for name, digest in released.items() if name not in others} | files
            files = files | {name: others[name] for name in names if name in others}
        root, is_inside = self.path.resolve(), cache(self._is_plainly_inside)
        return {
            name: digest
            for name, digest in files.items()
            if is_inside((path := self.path / name).parent)
            and os.path.isfile(path)  # noqa: PTH113 (false for a name that the system refuses)
            and not path.is_symlink()
            and not self._is_input(root, name)
        }

    def _is_plainly_inside(self, folder: Path) -> bool:
        """Whether the way to `folder` starts at ours, and has no `..`, link or file in it."""
        if folder == self.path:
            return True
        if not folder.is_relative_to(self.path) or "\0" in str(folder):
            return False
        is_plain = Path(os.path.realpath(folder)) == self.path.resolve() / folder.relative_to(self.path)
        return is_plain and not os.path.isfile(folder) and self._is_plainly_inside(folder.parent)  # noqa: PTH113

    def _is_input(self, root: Path, name: str) -> bool:
        return any(root / part in self._inputs for part in (Path(name), *Path(name).parents[:-1]))

    def _refuse_obstacles(self, names: Iterable[str], replaceable: Collection[str]) -> None:
        is_inside = cache(self._is_plainly_inside)
        for name in names:
            path = self.path / name
            if not is_inside(path.parent):
                raise UserError(f"{path.parent} is a link or a file. Move it, or pass another out=.")
            if name not in replaceable and os.path.lexists(path):
                if self._is_input(self.path.resolve(), name):
                    raise UserError(f"This command reads {path}, which it would replace. Pass another out=.")
                raise UserError(
                    f"{path} exists already, and roaddet did not write it. Move it, or pass another out=."
                )

    def _remove_empty_folders(self, names: Iterable[str]) -> None:
        folders = {self.path / parent for name in names for parent in Path(name).parents[:-1]}
        for folder in filter(self._is_plainly_inside, sorted(folders - {self.path}, reverse=True)):
            with suppress(OSError):
                folder.rmdir()

    def _forget_missing(self) -> None:
        """Drop the names without a file, which the user is then free to use."""
        record = read_record(self.path)
        present = {
            command: kept
            for command, files in record.files.items()
            if (kept := {name: digest for name, digest in files.items() if os.path.lexists(self.path / name)})
        }
        if not present and _is_empty(self.path):
            (self.path / RECORD).unlink(missing_ok=True)
        elif present != record.files:
            self._save(record.model_copy(update={"files": present}))

    def _save(self, record: OutputRecord) -> None:
        try:
            write_text(self.path / RECORD, record.to_text())
        except UserError as error:
            raise UserError(str(error).replace(str(self.path / RECORD), f"to {self.path}")) from None


@contextmanager
def locked_folder(folder: Path, is_fresh: bool = False, wait_seconds: float = 0) -> Iterator[Path]:
    """Make and lock `folder` or, if `is_fresh`, a new one named like it. One that stays empty is removed."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        if is_fresh:
            folder = _make_numbered(folder)
            made = [folder]  # runs/ stays, as other commands may be about to use it
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK)
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise UserError(f"Another run is writing to {folder}. Wait for it, or pass another out=.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {first_line(error)}. Pass another out=.") from None
    try:
        yield folder
    finally:
        lock.release()
        # Beside a result the lock file stays: a command that locked a deleted file would keep nobody out.
        with suppress(OSError):
            if {path.name for path in folder.iterdir()} <= {_LOCK}:
                (folder / _LOCK).unlink(missing_ok=True)
                for path in made:
                    path.rmdir()


def _make_numbered(folder: Path) -> Path:
    """Make `folder` or, if that name is taken, the first of `folder-2`, `folder-3`, ... that is free."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    candidate, numbers = folder, itertools.count(2)
    while True:
        with suppress(FileExistsError):
            candidate.mkdir()
            return candidate
        candidate = folder.with_name(f"{folder.name}-{next(numbers)}")


def _is_empty(folder: Path) -> bool:
    return all(path.name in (_LOCK, RECORD) for path in folder.iterdir())


def _clear_leftovers(folder: Path) -> None:
    remove_unfinished_writes(folder)
    if (folder / _STAGING).is_symlink():
        (folder / _STAGING).unlink()
    shutil.rmtree(folder / _STAGING, ignore_errors=True)


def _clear_abandoned(runs: Path) -> None:
    """Clear up after killed commands whose folders were fresh, so that no later one comes to them."""
    for staging in runs.glob(f"*/{_STAGING}"):
        with suppress(OSError), FileLock(staging.parent / _LOCK, timeout=0):
            _clear_leftovers(staging.parent)


def _with_files(record: OutputRecord, command: str, new: dict[str, str]) -> OutputRecord:
    files = {
        owner: {name: digest for name, digest in own.items() if name not in new}
        for owner, own in record.files.items()
    }
    return record.model_copy(update={"files": files | {command: files.get(command, {}) | new}})


def _matches(path: Path, *digests: str | None) -> bool:
    return ANY_CONTENT in digests or file_digest(path) in digests


def _backup_of(path: Path) -> Path:
    """Return a free name beside `path`, with an ending that no reader takes for data."""
    endings = itertools.chain([".bak"], (f".{number}.bak" for number in itertools.count(2)))
    names = (path.with_name(path.name + ending) for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


def _tell_of_backups(backups: list[Path]) -> None:
    if backups:
        more = f", and {len(backups) - 1:,} more like it" if len(backups) > 1 else ""
        log(f"Kept {backups[0]}{more}, as it may hold changes of yours.")
