import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

import roaddet
from roaddet.core.labelled import Record
from roaddet.data.dataset import Dataset
from roaddet.data.reading import read_dataset
from roaddet.data.writing import write_dataset
from tests.helpers import objects_of, write, write_image, write_voc

BOX = [10, 20, 30, 40]
NAMES = ["D00", "Block crack", "道路", "no", "007", "<b>&amp;", "a: b", "#1"]
boxes = st.tuples(st.floats(0, 50), st.floats(0, 40), st.floats(0.5, 50), st.floats(0.5, 40))
images = st.lists(st.lists(st.tuples(st.sampled_from(NAMES), boxes), max_size=3), min_size=1, max_size=3)


@given(images=images, formats=st.permutations(["voc", "coco", "yolo"]))
@settings(max_examples=25)
def test_round_trips_keep_every_box_class_and_empty_image(images, formats):
    with tempfile.TemporaryDirectory() as scratch:
        picture, records = write_image(Path(scratch, "a.jpg")), []
        for number, objects in enumerate(images):
            corners = [[x, y, x + w, y + h] for _, (x, y, w, h) in objects]
            fields = {"name": f"day {number}/a.b.jpg", "path": picture, "width": 100, "height": 80}
            records.append(
                Record.from_names(corners, [name for name, _ in objects], **fields).with_classes(NAMES)
            )
        dataset = Dataset(Path(scratch), records, tuple(NAMES))
        for format in formats:
            write_dataset(dataset, Path(scratch, format), format, lambda: None)
            dataset = read_dataset(Path(scratch, format))
            assert dataset.load_report.changes == []
            for before, after in zip(records, dataset.records, strict=True):
                assert (after.name, after.names) == (f"images/{before.name}", before.names)
                np.testing.assert_allclose(after.boxes, before.boxes, atol=1e-6)


def test_namesakes_stay_apart_and_splits_stay_parts(tmp_path):
    for part, images, label in (("train", "images", "a"), ("valid", "images", "b")):
        write_voc(tmp_path / "roads" / part, "x", (label, BOX), images=images)
    out = roaddet.convert(source="roads", format="yolo", rename={"a": "z"}).out
    assert objects_of(read_dataset(out / "data.yaml", splits=["train"]).records[0]) == [("z", BOX)]
    assert objects_of(read_dataset(out / "data.yaml", splits=["val"]).records[0]) == [("b", BOX)]

    names = ["a.jpg", "a.png", "A.jpg", "classes.jpg", "../../up.jpg"]
    picture = tmp_path / "roads/train/images/x.jpg"
    records = [Record.from_names([], [], name=name, path=picture, width=100, height=80) for name in names]
    write_dataset(Dataset(tmp_path, records, ()), tmp_path / "new", "voc", lambda: None)
    written = sorted(path.name for path in (tmp_path / "new/images").iterdir())
    assert written == ["A_3.jpg", "a.jpg", "a_2.png", "classes_2.jpg", "up.jpg"]


def test_it_replaces_only_its_own_result_and_never_its_source(tmp_path):
    write_voc(tmp_path / "roads", "a", ("D00", BOX))
    write_voc(tmp_path / "other", "b", ("D00", BOX))
    roaddet.convert(source="roads", format="yolo", out="new")
    for keys, message in (
        ({"out": "new"}, "exists already"),
        ({"out": "other", "overwrite": True}, "not written by convert"),
        ({"out": "roads"}, "the source itself"),
        ({"out": "new", "overwrite": True, "source": "new/data.yaml"}, "would be replaced"),
    ):
        with pytest.raises(roaddet.UserError, match=message):
            roaddet.convert(**{"source": "roads", "format": "coco"} | keys)
    roaddet.convert(source=["roads", "other"], format="coco", out="new", overwrite=True)
    assert sorted(path.name for path in (tmp_path / "new").glob("[!.]*")) == ["annotations.json", "images"]
    document = json.loads((tmp_path / "new/annotations.json").read_text())
    assert [image["file_name"] for image in document["images"]] == ["roads/a.jpg", "other/b.jpg"]


def test_pycocotools_reads_real_japan_as_we_convert_it(real_data):
    out = roaddet.convert("classes=[D00,D10,D20,D40]", source=real_data / "japan_yolo", format="coco").out
    coco = COCO(out / "annotations.json")
    counts = {entry["name"]: len(coco.getAnnIds(catIds=[key])) for key, entry in coco.cats.items()}
    assert (len(coco.imgs), counts) == (300, {"D00": 121, "D10": 115, "D20": 169, "D40": 77})


def test_listed_parts_and_the_order_of_ids_survive_and_an_image_in_two_splits_is_a_leak(tmp_path):
    for stem in "ab":
        write_image(
            tmp_path / f"roads/{stem}.jpg", bright_box=(5, 5, 20, 20) if stem == "a" else (40, 50, 70, 79)
        )
        write(tmp_path / f"roads/{stem}.txt", "2 0.5 0.5 0.2 0.2\n")
        write(tmp_path / f"roads/list_{stem}.txt", f"./{stem}.jpg")
    names = "names: [pothole, unused, alligator]"
    manifest = write(tmp_path / "roads/data.yaml", f"train: list_a.txt\nval: list_b.txt\n{names}")
    out = roaddet.convert(source=manifest, format="yolo").out
    assert (out / "labels/val/b.txt").read_text() == "2 0.5 0.5 0.2 0.2\n"
    assert "val: images/val\n" in (out / "data.yaml").read_text()
    write(manifest, f"train: [list_a.txt, list_b.txt]\nval: list_b.txt\n{names}")
    assert roaddet.audit(source=manifest).findings["leaks"] == [
        {"image": "b.jpg", "train": "b.jpg", "likeness": 1}
    ]
