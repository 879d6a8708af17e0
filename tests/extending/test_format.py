"""A label format takes its own module and one table row."""

import shutil

import pytest

import roaddet
from roaddet.data.loaders.table import LOADERS
from tests.extending.toy_format import CsvLoader
from tests.helpers import write, write_voc


@pytest.fixture
def converted(tmp_path):
    write_voc(tmp_path / "roads/train", "a", ("crack, long", [10, 20, 30, 40]))
    write_voc(tmp_path / "roads/train", "b")
    write_voc(tmp_path / "roads/val", "c", ("pothole", [50, 40, 100, 80]))
    LOADERS.append(CsvLoader)
    try:
        yield roaddet.convert(source="roads", format="CSV", out="new").out
    finally:
        LOADERS.remove(CsvLoader)


def test_a_new_format_is_written(converted):
    assert (converted / "boxes.csv").read_text().splitlines() == [
        "image,label,xmin,ymin,xmax,ymax",
        'train/a.jpg,"crack, long",10.0,20.0,30.0,40.0',
        "train/b.jpg",
        "val/c.jpg,pothole,50.0,40.0,100.0,80.0",
    ]


@pytest.mark.parametrize("given", [".", "annotations", "annotations/boxes.csv"])
def test_a_new_format_is_read_with_its_splits(converted, tmp_path, given):
    shutil.copytree(converted / "images", tmp_path / "own/images")
    write(tmp_path / "own/annotations/boxes.csv", (converted / "boxes.csv").read_text())
    write(tmp_path / "own/weather.csv", "day,rain\n1,0\n")
    out = roaddet.convert(source=tmp_path / "own" / given, format="yolo").out
    assert {path.relative_to(out).as_posix(): path.read_text() for path in out.rglob("*.txt")} == {
        "labels/train/a.txt": "0 0.2 0.375 0.2 0.25\n",
        "labels/train/b.txt": "",
        "labels/val/c.txt": "1 0.75 0.75 0.5 0.5\n",
    }


def test_messages_name_a_new_format(converted, tmp_path):
    with pytest.raises(roaddet.UserError, match="should be voc, coco, yolo, csv, crops or frames"):
        roaddet.convert(source="roads", format="tsv")
    with pytest.raises(roaddet.UserError, match=r"not a data set.* or CSV \(\.csv\)"):
        roaddet.convert(source=write(tmp_path / "roads.zip", ""), format="voc")
