"""Downloading a large file, so that a broken transfer goes on where it stopped."""

import http.client
import shutil
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

from roaddet.core.errors import UserError, first_line

_CHUNK = 2**20
_TIMEOUT_SECONDS = 60
_TRIES_WITHOUT_PROGRESS = 3
_SPARE_BYTES = 2**26

OnProgress = Callable[[int, int | None], None]  # bytes so far, and in all if that is known


def fetch(url: str, path: Path, on_progress: OnProgress) -> None:
    """`path` appears once it is whole. There must be room to unpack it too."""
    partial = path.with_name(f"{path.name}.part")
    failures = 0
    while not path.exists():
        before = _size(partial)
        try:
            _continue(url, partial, on_progress)
            partial.rename(path)
            _version_file(partial).unlink()
        except (OSError, http.client.HTTPException) as error:
            failures = 0 if _size(partial) > before else failures + 1
            is_refusal = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if is_refusal or failures >= _TRIES_WITHOUT_PROGRESS:
                kept = (
                    f" The same command goes on from {_size(partial) / 1e6:,.0f} MB."
                    if _size(partial)
                    else ""
                )
                raise UserError(f"Cannot download {url}: {first_line(error)}.{kept}") from None
            time.sleep(failures)


def require_room(folder: Path, needed: int, purpose: str) -> None:
    if (free := shutil.disk_usage(folder).free) < needed + _SPARE_BYTES:
        raise UserError(
            f"{purpose} needs {needed / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} GB free. "
            "Make room, or set data.root."
        )


def _continue(url: str, partial: Path, on_progress: OnProgress) -> None:
    # With If-Range, a server whose file has changed sends all of the new one.
    version = _version_file(partial).read_text() if _version_file(partial).exists() else ""
    # The last byte is asked for again, since a range that starts at the file's end is an error.
    start = max(0, _size(partial) - 1)
    headers = {"Range": f"bytes={start}-"} | ({"If-Range": version} if version else {}) if start else {}
    request = urllib.request.Request(url, headers=headers)
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        done = start if response.status == http.HTTPStatus.PARTIAL_CONTENT else 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else None
        require_room(partial.parent, 2 * (total or 0) - done, f"Downloading and unpacking {url}")
        _version_file(partial).write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
        with partial.open("ab") as file:
            file.truncate(done)
            while chunk := response.read(_CHUNK):
                done += file.write(chunk)
                on_progress(done, total)
    if total is not None and done != total:
        raise ConnectionError("the connection ended early")


def _version_file(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
