"""GPS tracks: GPX, NMEA 0183 and CSV."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import read_bytes, read_text
from roaddet.core.times import EARLIEST, LATEST, as_text, parse_time
from roaddet.formats.values import finite
from roaddet.formats.xml_files import read_root

_MAX_BYTES = 2**28
_DAY = 86_400
_SENTENCE = re.compile(rb"\$([A-Z]{2}(RMC|GGA),[^*$\r\n]*)(?:\*([0-9A-Fa-f]{2}))?")
# In the order of preference, without case, units and punctuation.
_COLUMNS = {
    "latitude": "latitude lat gpslatitude y",
    "longitude": "longitude lon lng long gpslongitude x",
    "time": "datetime timestamp time utctime timeutc utc gpstime gpsdatetime seconds t timems timestampms ms",
    "date": "date utcdate gpsdate",
    "ns": "ns",
    "ew": "ew",
}
_NEEDED = "latitude", "longitude", "time"

Fix = tuple[float, float, float]  # seconds, longitude, latitude


def read_track(path: Path, zone: tzinfo = UTC, around: float | None = None) -> np.ndarray:
    """Return (N, 3) fixes in the order of time, one for each moment.

    `zone` is that of a CSV file's times, if they name none. NMEA without dates is put on the day `around`.
    Times before `times.EARLIEST` are a CSV file's own count of seconds.
    """
    content = read_bytes(path, _MAX_BYTES)
    if path.suffix.lower() in (".gpx", ".xml"):
        rows = _gpx(path)
    elif _SENTENCE.search(content):
        rows = _nmea(content, path, around)
    else:
        rows = _csv(path, zone)
    fixes = np.array(list(rows)).reshape(-1, 3)
    if (abs(fixes[:, 1:]) > (180, 90)).any(axis=1).sum() > len(fixes) / 2:
        raise UserError(
            f"{path} has positions beyond 90 or 180 degrees. Give WGS 84 latitudes and longitudes."
        )
    # Receivers write zeros while they search.
    is_real = (abs(fixes[:, 1:]) <= (180, 90)).all(axis=1) & fixes[:, 1:].any(axis=1) & (fixes[:, 0] < LATEST)
    has_dates = len(fixes) > 0 and np.median(fixes[:, 0]) > EARLIEST
    fixes = fixes[is_real & ((fixes[:, 0] > EARLIEST) == has_dates)]
    if not len(fixes):
        raise UserError(
            f"{path} has no track point with both a position and a time, so no frame can be placed."
        )
    return fixes[np.unique(fixes[:, 0], return_index=True)[1]]


def to_gpx(fixes: np.ndarray) -> str:
    points = "".join(
        f'<trkpt lat="{lat:.7f}" lon="{lon:.7f}"><time>{as_text(time, "milliseconds")}</time></trkpt>\n'
        for time, lon, lat in fixes
    )
    opening = '<gpx version="1.1" creator="roaddet" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{opening}<trk><trkseg>\n{points}</trkseg></trk></gpx>\n"


def _gpx(path: Path) -> Iterator[Fix]:
    points = list(read_root(path, _MAX_BYTES, "track").iter("trkpt"))
    times = [(point.findtext("time") or "").strip() for point in points]
    if times.count("") > len(points) / 2:
        raise UserError(
            f"{path} has no time for {times.count(''):,} of its {len(points):,} track points, so frames "
            "cannot be placed on it. Export the recorded track, with its times."
        )
    for point, time in zip(points, times, strict=True):
        if time and point.findtext("fix") != "none":
            try:
                yield parse_time(time), finite(point.get("lon")), finite(point.get("lat"))
            except ValueError as error:
                raise UserError(f"{path}, line {point.sourceline}: {error}.") from None


def _nmea(content: bytes, path: Path, around: float | None) -> Iterator[Fix]:
    """Read NMEA sentences.

    Serial lines garble sentences, which are skipped. GGA has no date, so it serves only without RMC.
    """
    sentences: dict[bytes, list[list[str]]] = {b"RMC": [], b"GGA": []}
    matches = _SENTENCE.findall(content)
    has_checksums = any(checksum for *_, checksum in matches)
    for body, kind, checksum in matches:
        if not has_checksums or (checksum and reduce(xor, body) == int(checksum, 16)):
            sentences[kind].append(body.decode("latin-1").split(","))
    if not sentences[b"RMC"] and sentences[b"GGA"] and around is None:
        raise UserError(f"{path} has times of day but no dates, which RMC sentences carry. Pass start=TIME.")
    for fields in sentences[b"RMC"] or sentences[b"GGA"]:
        with suppress(ValueError, IndexError):
            time = 3600 * int(fields[1][:2]) + 60 * int(fields[1][2:4]) + finite(fields[1][4:])
            if fields[0].endswith("RMC") and fields[2] == "A":
                day = datetime.strptime(fields[9], "%d%m%y").replace(tzinfo=UTC).timestamp()
                yield day + time, _degrees(*fields[5:7]), _degrees(*fields[3:5])
            elif fields[0].endswith("GGA") and int(fields[6]) and around:
                day = _DAY * round((around - time) / _DAY)
                yield day + time, _degrees(*fields[4:6]), _degrees(*fields[2:4])


def _degrees(number: str, hemisphere: str) -> float:
    degrees, minutes = divmod(finite(number), 100)
    return (degrees + minutes / 60) * (-1 if hemisphere in ("S", "W") else 1)


def _csv(path: Path, zone: tzinfo) -> Iterator[Fix]:
    text = read_text(path, _MAX_BYTES)
    first_lines = [line for line in text.split("\n", 20)[:20] if re.search(r"(?i)lat|\by\b", line)]
    rows = csv.reader(io.StringIO(text), delimiter=max(",;\t", key="".join(first_lines[:1]).count))
    try:
        columns = next(filter(None, map(_columns_of, rows)), None)
        if columns is None:
            raise UserError(
                f"{path} is not GPX or NMEA, nor CSV with the columns time, latitude and longitude."
            )
        for row in rows:
            cell = {name: "".join(row[index : index + 1]).strip() for name, index in columns.items()}
            if _columns_of(row) or not all(re.search(r"\d", cell[name]) for name in _NEEDED):
                continue  # a header again, or a row without a fix
            time = _time(cell.get("date", ""), cell["time"], zone)
            longitude = _coordinate(cell["longitude"] + cell.get("ew", ""))
            latitude = _coordinate(cell["latitude"] + cell.get("ns", ""))
            yield time / 1000 if "ms" in cell and time < EARLIEST else time, longitude, latitude
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}, line {rows.line_num}: {error}.") from None


def _columns_of(header: list[str]) -> dict[str, int] | None:
    """Return the position of each known column, with `ms` for a column of times that counts milliseconds."""
    names = [re.sub(r"[(\[].*|[^a-z]", "", cell.lower()) for cell in header]
    found = {}
    for column, spellings in _COLUMNS.items():
        if present := [name for name in spellings.split() if name in names]:
            found[column] = names.index(present[0])
    if not found.keys() >= set(_NEEDED):
        return None
    if re.search(r"(?i)(?<![a-z])ms|milli", header[found["time"]]):
        found["ms"] = found["time"]
    return found


def _time(date: str, time: str, zone: tzinfo) -> float:
    with suppress(ValueError):
        seconds = finite(time.replace(",", "."))
        while seconds > LATEST:  # milliseconds, or finer
            seconds /= 1000
        return seconds
    return parse_time(f"{date} {time}" if re.match(r"\d\d?:\d\d", time) else time, zone)


def _coordinate(cell: str) -> float:
    number = cell.upper().strip("NSEW° ").replace(",", ".")
    return -abs(finite(number)) if {cell[0], cell[-1]} & set("SWsw") else finite(number)
