"""Saving a remote file, or a range of it, so that a later command goes on where this one stopped."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from roaddet.core.errors import UserError
from roaddet.core.files import write_text, writing_to
from roaddet.core.progress import ProgressBar
from roaddet.data.download.remote_file import RemoteFile

_SPARE_BYTES = 2**26


@dataclass(frozen=True)
class Transfer:
    """Copies `size` bytes of `remote` to `path`, keeping those of the same `version` that are there."""

    remote: RemoteFile
    path: Path
    version: str
    size: int | None
    start: int = 0

    def bytes_kept(self) -> int:
        if not (self.path.exists() and _version_file(self.path).exists()):
            return 0
        done = self.path.stat().st_size
        can_go_on = done == self.size or (self.remote.takes_ranges and done < (self.size or 0))
        return done if can_go_on and _version_file(self.path).read_text("utf-8") == self.version else 0

    def run(self) -> None:
        done = kept = self.bytes_kept()
        end, started = None if self.size is None else self.start + self.size, time.monotonic()
        with writing_to(self.path), self.path.open("ab") as file, ProgressBar(self.path.name) as bar:
            file.truncate(kept)
            write_text(_version_file(self.path), self.version)
            for chunk in self.remote.chunks(self.start + kept, end):
                done += file.write(chunk)
                file.flush()
                left = (time.monotonic() - started) * ((self.size or done) - done) / (done - kept)
                bar.show(done / self.size if self.size else 0, left, size_text(done))


def discard(path: Path) -> None:
    """Delete what a transfer wrote to `path`. A file that the user put there has no version, and stays."""
    if _version_file(path).exists():
        path.unlink(missing_ok=True)
        _version_file(path).unlink()


def _version_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.version")


def require_room(folder: Path, needed: int, purpose: str, advice: str = "Make room") -> None:
    if (free := shutil.disk_usage(folder).free) < needed + _SPARE_BYTES:
        raise UserError(
            f"{purpose} needs {size_text(needed + _SPARE_BYTES)}, and {folder} has {size_text(free)} free. "
            f"{advice}, or set data.root."
        )


def size_text(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
