import csv
from pathlib import Path

import numpy as np

from roaddet.formats.spreadsheet import write_rows


def test_names_beyond_ascii_get_the_mark_that_excel_needs(tmp_path):
    write_rows(tmp_path / "a.csv", [{"id": 1, "road": "Nádražní"}, {"id": 2, "road": "Тверская"}])
    assert (tmp_path / "a.csv").read_bytes() == "id,road\r\n1,Nádražní\r\n2,Тверская\r\n".encode("utf-8-sig")


def test_plain_ascii_gets_no_mark(tmp_path):
    write_rows(tmp_path / "a.csv", [{"epoch": 1.0}, {"epoch": 2.0, "AP50": 1 / 3}])
    assert (tmp_path / "a.csv").read_bytes() == b"epoch,AP50\r\n1,\r\n2,0.33333333\r\n"


def test_no_cell_or_heading_is_a_formula_and_negative_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "\n\t @A1", "-x", "\uff1d1", Path("+a")]
    write_rows(tmp_path / "a.csv", [{"=a": value} for value in [*texts, -3, -0.5, np.float32(-2), 'a,"=b']])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=a", *(f"'{text}" for text in texts), "-3", "-0.5", "-2.0", 'a,"=b']
