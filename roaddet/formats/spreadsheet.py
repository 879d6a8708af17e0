"""CSV files that people open in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from roaddet.core.files import atomic_write

_STARTS_OF_FORMULAS = ("=", "+", "-", "@", "\t", "\r")


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], digits: int = 8) -> None:
    """A column for every key of any row. Text that a spreadsheet would run gets a leading apostrophe."""
    with atomic_write(path) as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: _cell(value, digits) for name, value in row.items()} for row in rows)


def _cell(value: Any, digits: int) -> Any:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_STARTS_OF_FORMULAS) else value
    )
