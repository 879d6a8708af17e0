"""RDD2022 as Figshare publishes it: one Zip64 file that stores a zip for each country."""

import hashlib
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

from roaddet.core.console import log
from roaddet.data.download.archives import BrokenArchive
from roaddet.data.download.fetching import Transfer
from roaddet.data.download.remote_file import RemoteFile

PAGE = "https://doi.org/10.6084/m9.figshare.21431547.v1"
URL = "https://ndownloader.figshare.com/files/38030910"
SIZE, MD5 = 13_264_172_619, "b62bd51d2ffcfaa76c60f234f0cc2bb3"
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field


def country_zips(archive: Path | RemoteFile) -> dict[str, zipfile.ZipInfo]:
    """Return the inner zips by country, smallest first. An archive of another form has none."""
    try:
        with zipfile.ZipFile(cast(IO[bytes], archive)) as outer:
            members = sorted(outer.infolist(), key=lambda member: member.file_size)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return {}
    zips = {
        name[1]: member
        for member in members
        if (name := re.fullmatch(r"RDD2022/(\w+)\.zip", member.filename))
    }
    return zips if all(member.compress_type == zipfile.ZIP_STORED for member in zips.values()) else {}


def transfer_of(member: zipfile.ZipInfo, remote: RemoteFile, folder: Path) -> Transfer:
    """Locate an inner zip's bytes. Its CRC is its version, so any copy of the archive can continue it."""
    remote.seek(member.header_offset)
    header = remote.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise BrokenArchive(f"{remote.url} is damaged: {member.filename} is not where its directory says.")
    start = remote.tell() + sum(_LOCAL_HEADER.unpack(header))
    version = f"{member.file_size} {member.CRC:08x}"
    return Transfer(remote, folder / Path(member.filename).name, version, member.file_size, start)


def crc32_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc


def check_md5(archive: Path) -> None:
    """Check a whole copy of Figshare's file, which is known by its size. Other archives have no MD5."""
    if archive.stat().st_size != SIZE:
        return
    log(f"Checking the MD5 of {archive.name}")
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != MD5:
        raise BrokenArchive(f"{archive} is damaged: its MD5 is {found}, and Figshare's is {MD5}.")
