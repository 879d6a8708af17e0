"""A file on a web server, read by HTTP ranges over connections that may fail."""

import io
import re
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, InvalidURL
from urllib.error import HTTPError, URLError

from roaddet.core.console import log
from roaddet.core.errors import UserError, first_line

_CHUNK = 2**20
_TIMEOUT_SECONDS = 60
_PAUSES_SECONDS = (1, 2, 4, 8, 16)  # between tries that bring no new byte
_LONGEST_PAUSE_SECONDS = 120
# A signed address that expired on the way answers 403.
_PASSING_REFUSALS = (HTTPStatus.FORBIDDEN, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_FAILURES = (OSError, HTTPException, ValueError)


class DownloadFailed(UserError):
    def __init__(self, url: str, reason: str) -> None:
        super().__init__(f"Cannot download {url}: {reason}.")


class ConnectionFailed(DownloadFailed):
    """The server was not reached."""


@dataclass(frozen=True)
class _Headers:
    is_range: bool
    start: int
    file_size: int | None
    etag: str | None
    modified: str | None


class RemoteFile(io.RawIOBase):
    """A file that can seek where the server `takes_ranges`, so that `zipfile` can read its directory.

    Every request starts from `url`, because the target of Figshare's redirect lasts ten seconds.
    remotezip and fsspec do the seeking too, but neither goes on with a transfer that broke.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._position = 0
        self._first = self._probe()
        self.size, self.takes_ranges = self._first.file_size, self._first.is_range
        # The query is left out, as a signed address has a new one each time.
        self.version = f"{url.partition('?')[0]} {self.size} {self._first.etag} {self._first.modified}"

    def chunks(self, start: int, end: int | None) -> Iterator[bytes]:
        """Yield the bytes from `start` up to `end`, which is None for a file of unknown size."""
        pauses = iter(_PAUSES_SECONDS)
        while start != end:
            try:
                for chunk in self._chunks_of_one_response(start, end):
                    start, pauses = start + len(chunk), iter(_PAUSES_SECONDS)
                    yield chunk
                return
            except _FAILURES as error:
                self._pause_or_give_up(error, pauses)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size or 0)[whence]
        if position < 0:
            raise OSError("The position lies before the start of the file.")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(0, (self.size or 0) - self._position)
        end = self._position + (left if size < 0 else min(size, left))
        content = b"".join(self.chunks(self._position, end))
        self._position += len(content)
        return content

    def _probe(self) -> _Headers:
        """Ask for one byte. HEAD would not do, since an address is signed for one method."""
        pauses = iter(_PAUSES_SECONDS)
        while True:
            try:
                with self._request(0, 1) as response:
                    headers = self._headers_of(response)
                    if response.headers.get_content_type() == "text/html" and response.read(1) in b"< \r\n":
                        raise DownloadFailed(self.url, "it answers with a web page, not with an archive")
                    return headers
            except _FAILURES as error:
                self._pause_or_give_up(error, pauses)

    def _chunks_of_one_response(self, start: int, end: int | None) -> Iterator[bytes]:
        with self._request(start, end) as response:
            headers = self._headers_of(response)
            if (headers.file_size, headers.etag) != (self.size, self._first.etag):
                raise DownloadFailed(self.url, "it changed on the server just now")
            if headers.start > start:
                raise DownloadFailed(self.url, "the server sends other bytes than were asked for")
            position = headers.start  # 0 if the server ignores the range
            while position != end and (
                chunk := response.read1(_CHUNK if end is None else min(_CHUNK, end - position))
            ):
                if new := chunk[max(0, start - position) :]:
                    yield new
                position += len(chunk)
        if end is not None and position < end:
            raise ConnectionError("the connection ended early")

    def _request(self, start: int, end: int | None) -> HTTPResponse:
        headers = {"User-Agent": "roaddet"} | ({"Range": f"bytes={start}-{end - 1}"} if end else {})
        # A new opener, as urlopen's keeps the proxy variables that it saw first.
        request = urllib.request.Request(self.url, headers=headers)
        return urllib.request.build_opener().open(request, timeout=_TIMEOUT_SECONDS)

    def _headers_of(self, response: HTTPResponse) -> _Headers:
        headers = response.headers
        version = headers["ETag"], headers["Last-Modified"]
        if response.status == HTTPStatus.OK:
            return _Headers(False, 0, response.length, *version)
        if span := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", headers["Content-Range"] or ""):
            return _Headers(True, int(span[1]), int(span[2]), *version)
        raise DownloadFailed(self.url, f"it answers with status {response.status}, not with the file")

    def _pause_or_give_up(self, error: Exception, pauses: Iterator[int]) -> None:
        reason, asked = first_line(error), ""
        may_pass = not isinstance(error, ValueError | InvalidURL)
        if isinstance(error, HTTPError):
            may_pass = error.code in _PASSING_REFUSALS or error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
            asked = error.headers.get("Retry-After", "")
            error.close()
        if not may_pass or (seconds := next(pauses, None)) is None:
            # urllib wraps only the errors of connecting in a plain URLError.
            failure = ConnectionFailed if type(error) is URLError else DownloadFailed
            raise failure(self.url, reason) from None
        if asked.isdecimal():
            seconds = min(max(seconds, int(asked)), _LONGEST_PAUSE_SECONDS)
        log(f"Trying again in {seconds} s: {reason}.")
        time.sleep(seconds)
