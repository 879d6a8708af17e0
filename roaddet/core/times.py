"""Moments in time, as seconds since 1970 in UTC."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

EARLIEST = datetime(1990, 1, 1, tzinfo=UTC).timestamp()  # cameras without a clock write 1904 or 1970
LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """Parse ISO 8601, also with slashes, colons or dots in the date. `zone` is for a time without one."""
    text = re.sub(r"^(\d{4})[/:.](\d\d)[/:.](\d\d)", r"\1-\2-\3", text.strip())
    text = re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", text)
    text = re.sub(r"(?<=[ T])(\d):", r"0\1:", text, count=1)
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|z)$", "Z", text))
        if ":" not in text and "T" not in text:
            raise ValueError
    except ValueError:
        raise ValueError(f"expected a time such as 2024-05-01T08:30:00+02:00, found {text!r:.40}") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def parse_zone(text: str) -> tzinfo:
    try:
        return datetime.strptime(text, "%z").tzinfo or UTC if text[0] in "+-" else ZoneInfo(text)
    except (ValueError, KeyError, OSError):
        raise ValueError("should be a name such as Europe/Oslo, or an offset such as +02:00") from None


def as_text(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(round(seconds, 3), UTC).isoformat(timespec=precision).replace("+00:00", "Z")
