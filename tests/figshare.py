"""A stand-in for RDD2022 on Figshare: an archive of the same form, and a loopback server that behaves alike.

    archive = pack(tmp_path / "rdd.zip", {"China_MotorBike": real_data / "china"})
    with serve(archive) as server:
        roaddet.download(archive=server.url)

Where a proxy is set, `no_proxy` must name 127.0.0.1.
"""

import io
import re
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

_PLACES = {
    ("train", "*.jpg"): "train/images",
    ("train", "*.xml"): "train/annotations/xmls",
    ("test", "*.jpg"): "test/images",
}


def pack(archive, countries):
    """Write and return `archive`: a Zip64 file with a stored `RDD2022/<Country>.zip` for each country.

    `countries` maps names such as Czech to folders. Of each, the JPEG and VOC files anywhere below `train/`
    are packed, and the JPEG files below `test/`, which may be missing.
    """
    with zipfile.ZipFile(archive, "w") as outer:
        for country, folder in sorted(countries.items()):
            with zipfile.ZipFile(inner := io.BytesIO(), "w") as country_zip:
                for (part, pattern), place in _PLACES.items():
                    for file in sorted(Path(folder, part).rglob(pattern)):
                        entry = _entry(f"{country}/{place}/{file.name}")
                        country_zip.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
            with _as_if_large():
                outer.writestr(_entry(f"RDD2022/{country}.zip"), inner.getvalue())
        with _as_if_large():
            outer.close()
    return archive


def _entry(name):
    return zipfile.ZipInfo(name, date_time=(2022, 10, 29, 0, 0, 0))  # the same files give the same bytes


def _as_if_large():
    return mock.patch.object(zipfile, "ZIP64_LIMIT", 0)


@dataclass
class Server:
    """`url` is for `archive=`. The other fields are for tests of faults, and may change while it runs."""

    path: Path  # a file, or a folder whose files are served by name below `url`
    url: str = ""
    link_seconds: float = 10  # how long a redirect's target lasts
    takes_ranges: bool = True
    # Called with the first byte and the length of each answer. It returns None, a status to send
    # in its place, or a function that takes the body and yields the pieces to send.
    fault: object = lambda start, length: None
    sent: list = field(default_factory=list)  # the first byte and the length of each piece


@contextmanager
def serve(path):
    """Serve `path` on 127.0.0.1 with ranges, behind a redirect whose target expires. Yields a `Server`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http:
        http.state = Server(Path(path), f"http://127.0.0.1:{http.server_port}/files/1")
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield http.state
        finally:
            http.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state, address = self.server.state, urlsplit(self.path)
        if not address.query.startswith("signed="):
            return self._answer(302, {"Location": f"{address.path}?signed={time.monotonic()}"})
        if time.monotonic() - float(address.query.removeprefix("signed=")) >= state.link_seconds:
            return self._answer(403)
        file = state.path / Path(address.path).name if state.path.is_dir() else state.path
        return self._send(file, state) if file.is_file() else self._answer(404)

    def _send(self, file, state):
        size = file.stat().st_size
        asked = state.takes_ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        start, end = (int(asked[1]), min(size, int(asked[2] or size) + 1)) if asked else (0, size)
        fault = 416 if start >= size else state.fault(start, end - start)
        if isinstance(fault, int):
            return self._answer(fault, {"Retry-After": 7} if fault == 429 else {})
        with file.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end - start)
        headers = {"ETag": f'"{file.stat().st_mtime_ns}"', "Content-Length": len(body)}
        headers["Content-Type"] = "text/html" if file.suffix == ".html" else "binary/octet-stream"
        if asked:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self._answer(206 if asked else 200, headers)
        with suppress(ConnectionError):
            for piece in fault(body) if fault else [body]:
                state.sent.append((start, len(piece)))
                start += self.wfile.write(piece)
        return None

    def _answer(self, status, headers=()):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
