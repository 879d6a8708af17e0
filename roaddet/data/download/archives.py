"""Unpacking zip and tar archives that may hold further ones, and may be hostile."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from roaddet.core.errors import UserError, first_line
from roaddet.data.download.fetching import require_room

SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
_DEEPEST_ARCHIVE = 3
_MOST_FILES = 2_000_000
# Images hardly compress, so an archive of them that grows by this much is something else.
_LARGEST_GROWTH, _HARMLESS_BYTES = 100, 2**26
_DAMAGE = zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError


class BrokenArchive(UserError):
    pass


class Unpacker:
    """Writes plain files only, never a link. `wanted` picks them by their path in the archive."""

    def __init__(
        self, archive: Path, wanted: Callable[[PurePosixPath], bool], on_file: Callable[[], None]
    ) -> None:
        self._archive = archive
        self._wanted = wanted
        self._on_file = on_file
        self._bytes_left = max(_LARGEST_GROWTH * archive.stat().st_size, _HARMLESS_BYTES)
        self._files_left = _MOST_FILES

    def unpack_into(self, folder: Path) -> None:
        try:
            self._unpack(self._archive, folder, depth=1)
        except _DAMAGE as error:
            problem = f"is damaged, or no zip or tar archive: {first_line(error)}"
            raise BrokenArchive(f"{self._archive} {problem}.") from None
        except OSError as error:
            raise UserError(f"Cannot unpack {self._archive}: {first_line(error)}.") from None

    def _unpack(self, archive: Path, folder: Path, depth: int) -> None:
        if depth > _DEEPEST_ARCHIVE:
            raise UserError(f"{self._archive} has archives nested more than {_DEEPEST_ARCHIVE} deep.")
        for name, size, content in self._files_in(archive):
            path = self._checked_path(name)
            if not self._wanted(path):
                continue
            self._spend(size)
            require_room(folder, size, f"Unpacking {name}")
            (target := folder / path).parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
            self._on_file()
            if target.name.lower().endswith(SUFFIXES):
                self._unpack(target, target.parent, depth + 1)
                target.unlink()

    def _files_in(self, archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
        # Not `is_zipfile`, which is also true of a tar that ends in a zip.
        if not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zip_file:
                for info in zip_file.infolist():
                    if not info.is_dir():
                        with zip_file.open(info) as content:
                            yield info.filename, info.file_size, content
            return
        with tarfile.open(archive) as tar_file:
            for member in tar_file:
                if member.isfile() and (stream := tar_file.extractfile(member)):
                    yield member.name, member.size, stream
                elif not member.isdir():
                    raise UserError(
                        f"{self._archive} holds a link or a device, {member.name}. It is not unpacked."
                    )
            # gzip checks its CRC at its own end, which lies past the last file.
            while padding := tar_file.fileobj.read(2**20):
                self._spend(len(padding))

    def _spend(self, size: int) -> None:
        self._bytes_left, self._files_left = self._bytes_left - size, self._files_left - 1
        if self._bytes_left < 0 or self._files_left < 0:
            raise UserError(f"{self._archive} unpacks to far more than a data set of its size could.")

    def _checked_path(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name.replace("\\", "/"))
        if PureWindowsPath(name).anchor or ".." in path.parts:
            raise UserError(f"{self._archive} would write outside its folder, to {name}. It is not unpacked.")
        return path
