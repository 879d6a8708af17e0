import os
import time

import pytest

from roaddet.core import cache
from roaddet.data import index_cache, reading
from roaddet.data.reading import read_dataset
from tests.helpers import objects_of, voc_xml, write, write_image, write_voc

BOX = [10, 20, 30, 40]


def everything(dataset):
    images = [(r.name, r.path, r.width, r.height, objects_of(r)) for r in dataset.records]
    return images, dataset.classes, dataset.notes()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(index_cache, "FEWEST_FILES", 0)
    write_voc(tmp_path / "roads", "a", ("D00", BOX), ("D44", BOX))
    write_voc(tmp_path / "roads", "道路", ("D00", [0, 0, 200, 9]))
    time.sleep(0.05)
    return tmp_path / "roads"


def test_the_second_reading_opens_no_label_and_gives_the_same(folder, monkeypatch):
    first = read_dataset(folder, ["D00"])
    assert read_dataset(folder).classes == ("D00", "D44")
    monkeypatch.setattr(reading, "_read", None)
    assert everything(read_dataset(folder, ["D00"])) == everything(first)


def edit_and_set_the_time_back(folder):
    path = folder / "annotations/xmls/a.xml"
    before = path.stat()
    write(path, voc_xml(("D10", BOX), ("D44", BOX)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        edit_and_set_the_time_back,
        lambda folder: write_voc(folder, "new"),
        lambda folder: (folder / "annotations/xmls/a.xml").unlink(),
        lambda folder: write_image(folder / "images/a.jpg", (200, 160)),
    ],
)
def test_every_change_is_noticed(folder, change):
    before = everything(read_dataset(folder / "images"))
    change(folder)
    assert (
        before
        != everything(read_dataset(folder / "images"))
        == everything(read_dataset(folder, lenient=True))
    )


def test_a_manifest_that_appears_above_the_folder_is_noticed(folder, tmp_path):
    write_image(tmp_path / "set/valid/a.jpg")
    write(tmp_path / "set/valid/a.txt", "0 0.5 0.5 0.2 0.2")
    time.sleep(0.05)
    assert read_dataset(tmp_path / "set/valid").classes == ("0",)
    write(tmp_path / "set/roads.yaml", "val: valid\nnames: [crack]")
    assert read_dataset(tmp_path / "set/valid").classes == ("crack",)


def test_a_damaged_cache_is_a_miss(folder):
    expected = everything(read_dataset(folder))
    entries = list(cache.user_cache_path("roaddet").glob("index/*.npz"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:200])
    assert entries
    assert everything(read_dataset(folder)) == expected


def test_each_split_has_its_own_entry_and_a_changed_list_is_noticed(folder):
    def names(split):
        time.sleep(0.05)
        first, cached = (read_dataset(folder / "images", splits=[split]) for _ in range(2))
        assert (list(cached.splits), cached.other_splits) == (list(first.splits), first.other_splits)
        return [record.path.stem for record in cached.records]

    assert names("val") == ["a", "道路"]
    for held_out, other in (("a", "道路"), ("道路", "a")):
        write(folder / "ImageSets/Main/val.txt", held_out)
        assert (names("val"), names("train")) == ([held_out], [other])
