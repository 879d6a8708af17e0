"""CSV files that people open in a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import Any

from roaddet.core.files import write_text

# East Asian versions of Excel take the full-width signs too.
_STARTS_OF_FORMULAS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_BYTE_ORDER_MARK = "\ufeff"


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], digits: int = 8) -> None:
    """Write a column for every key of any row. Text that a spreadsheet would run gets a leading apostrophe.

    Excel reads UTF-8 only after a byte-order mark. Most CSV readers take the mark for a part of the first
    column's name, so a file of plain ASCII, which needs none, gets none.
    """
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(buffer := io.StringIO()).writerows([_cell(value, digits) for value in line] for line in lines)
    text = buffer.getvalue()
    write_text(path, text if text.isascii() else _BYTE_ORDER_MARK + text)


def _cell(value: Any, digits: int) -> Any:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if value is None or isinstance(value, Number):
        return value
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(_STARTS_OF_FORMULAS) else text
