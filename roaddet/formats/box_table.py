"""A CSV table of boxes to fit anchors to: `w` and `h` columns, in fractions of a square image."""

import csv
import io
from pathlib import Path

import numpy as np

from roaddet.core.errors import UserError
from roaddet.core.files import read_text
from roaddet.formats.values import finite


def read_sides(path: Path, classes: tuple[str, ...] | None = None) -> np.ndarray:
    """Return (N, 2) widths and heights, of the rows whose `label` is one of `classes` if those are given."""
    text = read_text(path)
    rows = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or []]
    needed = ["w", "h", "label"] if classes else ["w", "h"]
    if not set(needed) <= set(rows.fieldnames):
        raise UserError(f"{path} needs a first line of column names, with {' and '.join(needed)}.")
    sides = []
    for row in rows:
        is_blank = not any(str(cell or "").strip() for cell in row.values())
        if is_blank or (classes and (row["label"] or "").strip() not in classes):
            continue
        try:
            sides.append([finite(row["w"]), finite(row["h"])])
            if max(sides[-1]) > 2:
                raise ValueError("w and h must be fractions of the image, not pixels")
        except ValueError as error:
            raise UserError(f"{path}, line {rows.line_num}: {error}.") from None
    return np.array(sides).reshape(-1, 2)
