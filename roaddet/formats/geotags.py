"""Where and when a photo was taken, from its EXIF."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD, Base
from PIL.Image import Image

from roaddet.core.times import parse_time
from roaddet.formats.images import EXIF_ERRORS, opened_image

_STALEST_FIX_SECONDS = 2
_MISSING = KeyError, ValueError, TypeError, ZeroDivisionError


@dataclass(frozen=True)
class Geotag:
    time: float | None
    position: tuple[float, float] | None  # longitude, latitude
    heading: float | None  # degrees from north


def read_geotag(path: Path, zone: tzinfo) -> Geotag:
    """Read a photo's time and place. `zone` is that of the camera's clock, if the photo names none."""
    with opened_image(path) as image:
        gps, taken = _tags(image, IFD.GPSInfo), _tags(image, IFD.Exif)
    position = heading = None
    with suppress(*_MISSING):
        east = -1 if gps.get(GPS.GPSLongitudeRef) in ("W", "WEST") else 1
        north = -1 if gps.get(GPS.GPSLatitudeRef) in ("S", "SOUTH") else 1
        longitude = east * _sexagesimal(gps[GPS.GPSLongitude])
        latitude = north * _sexagesimal(gps[GPS.GPSLatitude])
        is_real = abs(longitude) <= 180 and abs(latitude) <= 90 and (longitude or latitude)
        position = (longitude, latitude) if is_real and gps.get(GPS.GPSStatus) != "V" else None
    with suppress(*_MISSING):
        heading = direction if math.isfinite(direction := float(gps[GPS.GPSImgDirection])) else None
    return Geotag(_time(gps, taken, zone), position, heading)


def _tags(image: Image, section: int) -> dict[int, Any]:
    """Return the tags, with plain text where a camera wrote it as bytes, padded or in lower case."""
    tags = {}
    with suppress(*EXIF_ERRORS):
        for tag, value in image.getexif().get_ifd(section).items():
            text = value.decode("latin-1") if isinstance(value, bytes) else value
            tags[tag] = text.strip("\0 ").upper() if isinstance(text, str) else text
    return tags


def _time(gps: dict[int, Any], taken: dict[int, Any], zone: tzinfo) -> float | None:
    """Return the photo's time.

    A receiver's clock is right, but often stands at its last fix. The camera's clock tells the photos of a
    burst apart.
    """
    by_receiver = None
    with suppress(*_MISSING):
        midnight = parse_time(f"{gps[GPS.GPSDateStamp]} 00:00Z")
        by_receiver = midnight + 3600 * _sexagesimal(gps[GPS.GPSTimeStamp])
    with suppress(*_MISSING):
        fraction = taken.get(Base.SubsecTimeOriginal) or "0"
        offset = str(taken.get(Base.OffsetTimeOriginal, "")).strip("\0 :")
        by_camera = parse_time(f"{taken[Base.DateTimeOriginal]}.{fraction}{offset}", zone)
        if by_receiver is None or not math.isfinite(by_receiver):
            return by_camera
        by_camera += 900 * round((by_receiver - by_camera) / 900)  # zones are whole quarters of an hour
        return by_camera if abs(by_camera - by_receiver) <= _STALEST_FIX_SECONDS else by_receiver
    return by_receiver if by_receiver and math.isfinite(by_receiver) else None


def _sexagesimal(parts: Any) -> float:
    """Parse degrees or hours, then any minutes and seconds. Some writers give one decimal number, or text."""
    if not isinstance(parts, tuple):
        parts = re.split(r"[,:\s]+", parts) if isinstance(parts, str) else [parts]
    return sum(float(part) / 60**power for power, part in enumerate(parts))
