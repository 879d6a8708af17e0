"""From an archive, on disk or on a server, to the folders of an RDD data set."""

import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import urlsplit
from zipfile import ZipInfo

from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import writing_to
from roaddet.core.progress import ProgressBar
from roaddet.data.download import figshare
from roaddet.data.download.archives import SUFFIXES, BrokenArchive, Unpacker
from roaddet.data.download.fetching import Transfer, discard, require_room, size_text
from roaddet.data.download.remote_file import ConnectionFailed, DownloadFailed, RemoteFile
from roaddet.data.presets import COUNTRIES, Preset

_SCRATCH = ".unpacking-"
_MAKE_ROOM = "Make room, choose fewer countries="


def install(
    preset: Preset, countries: Sequence[str], home: Path, archives: Sequence[Path | str]
) -> list[str]:
    """Add `countries` from files or addresses to the data set in `home`, and return the new folders."""
    try:
        with writing_to(home), _Installer(preset, countries, home) as installer:
            for archive in archives:
                if isinstance(archive, Path):
                    installer.add_file(archive)
                else:
                    installer.add_url(archive)
    except DownloadFailed as error:
        proxy = "Behind a proxy, set https_proxy. " if isinstance(error, ConnectionFailed) else ""
        raise UserError(
            f"{error}\n{proxy}A copy that you fetch yourself, such as from {figshare.PAGE}, is passed as "
            "archive=FILE."
        ) from None
    return installer.added


class _Installer:
    """Adds `countries` to the data set in `home`, whose lock the caller holds.

    Each country's folder appears whole or not at all. One that is there already stays as it is.
    """

    def __init__(self, preset: Preset, countries: Sequence[str], home: Path) -> None:
        self._preset, self._countries, self._home = preset, countries, home
        self._downloads = home / ".downloads"
        self.added: list[str] = []

    def __enter__(self) -> Self:
        for left_by_a_kill in self._downloads.glob(f"{_SCRATCH}*"):
            shutil.rmtree(left_by_a_kill)
        self._downloads.mkdir(exist_ok=True)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:  # a country whose download broke may have come from another archive since
            for country in self._preset.countries_in(self._home):
                discard(self._downloads / f"{country}.zip")
        with suppress(OSError):  # an unfinished download stays
            self._downloads.rmdir()

    def add_file(self, archive: Path) -> None:
        figshare.check_md5(archive)
        if not (zips := figshare.country_zips(archive)):
            self._unpack(archive, self._countries)
            return
        if zips := self._missing_among(zips, archive):
            require_room(self._home, _room_for(zips.values()), f"Unpacking {', '.join(zips)}", _MAKE_ROOM)
        for country in zips:
            self._unpack(archive, [country])

    def add_url(self, url: str) -> None:
        if self._preset.has_all(self._preset.folders_of(self._countries), self._home):
            log(f"Nothing is missing, so {url} is not fetched.")
            return
        remote = RemoteFile(url)
        if not (remote.takes_ranges and (zips := figshare.country_zips(remote))):
            self._add_whole(remote)
        elif zips := self._missing_among(zips, url):
            self._add_by_ranges(remote, zips)

    def _add_by_ranges(self, remote: RemoteFile, zips: dict[str, ZipInfo]) -> None:
        transfers = {c: figshare.transfer_of(member, remote, self._downloads) for c, member in zips.items()}
        needed = _room_for(zips.values()) - sum(transfer.bytes_kept() for transfer in transfers.values())
        require_room(self._home, needed, f"Downloading and unpacking {', '.join(zips)}", _MAKE_ROOM)
        sizes = ", ".join(f"{country} ({size_text(member.file_size)})" for country, member in zips.items())
        log(f"Downloading {sizes} from {remote.url}")
        for country, transfer in transfers.items():
            _fetch(transfer)
            if figshare.crc32_of(transfer.path) != zips[country].CRC:
                discard(transfer.path)
                raise DownloadFailed(
                    remote.url, f"{transfer.path.name} fails its CRC-32. The same command fetches it anew"
                )
            self._unpack(transfer.path, [country])
            discard(transfer.path)

    def _add_whole(self, remote: RemoteFile) -> None:
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(remote.url).path).name)[-100:].strip(".")
        transfer = Transfer(remote, self._downloads / (name or "archive"), remote.version, remote.size)
        needed = 2 * (remote.size or 0) - transfer.bytes_kept()
        require_room(self._home, needed, f"Downloading and unpacking all of {remote.url}")
        log(f"Downloading {remote.url} ({size_text(remote.size) if remote.size else 'size unknown'})")
        if not remote.takes_ranges:
            log("The server ignores ranges, so all of it is fetched, and a broken transfer starts anew.")
        _fetch(transfer)
        try:
            self.add_file(transfer.path)
        except BrokenArchive as error:
            raise UserError(
                f"{error}\nDelete it to download it anew, or mend it with `zip -FF` and pass archive=FILE."
            ) from None
        discard(transfer.path)

    def _missing_among(self, zips: dict[str, ZipInfo], archive: Path | str) -> dict[str, ZipInfo]:
        chosen = [country for country in zips if country in self._countries]
        if not chosen or not self._preset.in_figshare:
            raise self._nothing_in(archive, self._countries)
        present = self._preset.countries_in(self._home)
        if skipped := [country for country in chosen if country in present]:
            log(f"There already: {', '.join(skipped)}.")
        return {country: zips[country] for country in chosen if country not in present}

    def _unpack(self, archive: Path, countries: Sequence[str]) -> None:
        others = set(COUNTRIES).difference(countries)

        def is_wanted(path: PurePosixPath) -> bool:
            is_others_archive = path.name.endswith(SUFFIXES) and any(name in path.name for name in others)
            return others.isdisjoint(path.parts) and not is_others_archive and "__MACOSX" not in path.parts

        log(f"Unpacking {countries[0] if len(countries) == 1 else archive.name}")
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=self._downloads) as scratch:
            with ProgressBar("Unpacking", None) as bar:
                Unpacker(archive, is_wanted, bar.advance).unpack_into(Path(scratch))
            folders = self._preset.folders_among(Path(scratch), countries)
            if not folders:
                raise self._nothing_in(archive, countries)
            for name, folder in folders.items():
                if any((target := self._home / name).glob("*")):
                    log(f"{target} is there already, and stays as it is.")
                    continue
                target.parent.mkdir(exist_ok=True)
                with suppress(FileNotFoundError):
                    target.rmdir()  # Windows does not rename onto an empty folder
                folder.rename(target)
                self.added.append(name)

    def _nothing_in(self, archive: Path | str, countries: Sequence[str]) -> UserError:
        return UserError(f"{archive} holds nothing of {self._preset.name} from {', '.join(countries)}.")


def _fetch(transfer: Transfer) -> None:
    if kept := transfer.bytes_kept():
        log(f"{transfer.path.name} goes on from {size_text(kept)}.")
    try:
        transfer.run()
    except UserError as error:
        if kept := transfer.bytes_kept():
            error.args = (f"{error} The same command goes on from {size_text(kept)}.",)
        else:
            discard(transfer.path)
        raise


def _room_for(zips: Collection[ZipInfo]) -> int:
    """Return the bytes needed: images unpack to about their zip's size, and one zip lies beside them."""
    sizes = [member.file_size for member in zips]
    return sum(sizes) + max(sizes)


def published_archives(
    preset: Preset, countries: Sequence[str], home: Path, root: Path, mirror: str | None
) -> list[str]:
    """Return the addresses of what `home` still lacks."""
    if mirror:
        archives = preset.archives_of(countries)
        missing = [name for name in archives if not preset.has_all(archives[name], home)]
        return [f"{mirror.rstrip('/')}/{name}" for name in missing]
    if set(countries) <= set(preset.countries_in(home)):
        return []
    if not preset.in_figshare:
        raise UserError(preset.how_to_get_the_rest(root))
    return [figshare.URL]
