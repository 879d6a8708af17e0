import json

from PIL import Image

import roaddet
from tests.helpers import write, write_voc


def test_the_report_of_a_data_set_and_of_a_table(tmp_path):
    write_voc(
        tmp_path / "voc", "a", ("D10", [0, 0, 50, 12.5]), ("D00", [0, 0, 12.5, 50]), ("x", [0, 0, 9, 9])
    )
    table = write(tmp_path / "boxes.csv", "label,w,h\nD10,0.5,0.125\nD00,0.125,0.5\nx,0.1,0.1\n")
    from_a_spreadsheet = write(tmp_path / "sheet.csv", table.read_text().upper().replace(",", ";") + " \r\n")
    for source in ("voc", table, from_a_spreadsheet):
        out = roaddet.anchors(source=source, count=2, image_size=128, classes=["D00", "D10"]).out
        report = json.loads((out / "anchors.json").read_text())
        assert (report["ratios"], report["scale"], report["boxes"]) == ([[0.5, 2], [2, 0.5]], 4, 2)
        assert report["after"] == {"mean_best_iou": 1, "coverage": 1}
        assert 0.5 < report["before"]["mean_best_iou"] < 0.6
        with Image.open(out / "anchors.png") as plot:
            assert plot.size == (768, 720)
