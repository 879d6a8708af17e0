import json

import numpy as np
import pytest

from roaddet.core.errors import UserError
from roaddet.data.presets import PRESETS
from roaddet.data.reading import read_dataset
from roaddet.formats import coco, voc
from roaddet.formats.images import read_image
from tests.helpers import CLASSES, bright_box_in, objects_of, voc_xml, write, write_image, write_voc

BOX = [10, 20, 30, 40]
LAYOUTS = {
    "rdd2018": ("RDD2018/RoadDamageDataset/{}", "JPEGImages", "Annotations"),
    "rdd2020": ("RDD2020/train/{}", "images", "annotations/xmls"),
    "rdd2022": ("RDD2022/{}/train", "images", "annotations/xmls"),
}


@pytest.mark.parametrize("preset", LAYOUTS)
def test_each_rdd_layout_is_found_beside_the_others(tmp_path, preset):
    for name, (folder, images, labels) in LAYOUTS.items():
        for place, label in (("Czech", "D00"), ("India", "D40")):
            write_voc(tmp_path / folder.format(place), name, (label, BOX), images=images, labels=labels)
    write_image(tmp_path / "RDD2022/Czech/test/images/unlabelled.jpg")
    write_image(tmp_path / "RDD2020/test1/Czech/images/unlabelled.jpg")
    write(tmp_path / "RDD2018/RoadDamageDataset/Czech/ImageSets/Main/train.txt", "rdd2018\n")

    records = read_dataset(PRESETS[preset].locate(tmp_path)).records
    assert [(r.path.stem, r.names) for r in records] == [(preset, ["D00"]), (preset, ["D40"])]
    assert all(place in r.name for place, r in zip(("Czech", "India"), records, strict=True))


@pytest.mark.parametrize("part", ["", "images", "annotations", "annotations/xmls"])
def test_either_half_of_a_data_set_leads_to_the_whole(tmp_path, part):
    write_voc(tmp_path, "a", ("D00", BOX))
    (only,) = read_dataset(tmp_path / part).records
    assert (only.path, objects_of(only)) == (tmp_path / "images/a.jpg", [("D00", BOX)])


def test_hidden_files_are_ignored_and_a_broken_one_is_named(tmp_path):
    good = write_voc(tmp_path, "a", ("D00", BOX))
    write(good.with_name("._a.xml"), b"\x00\x05\x16\x07\xff")
    assert len(read_dataset(tmp_path).records) == 1
    write(write_voc(tmp_path, "b"), good.read_text()[:-30])
    with pytest.raises(UserError, match=r"xmls/b\.xml is broken"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "it is empty"),
        ("<html/>", "not a Pascal VOC file"),
        ("<annotation><object><name>D00</name></object></annotation>", "<xmin> is missing"),
        (voc_xml(("", BOX)), "<name> is missing"),
        (voc_xml(("D00", [1, 2, "nan", 4])), "expected a number"),
    ],
)
def test_a_broken_file_never_passes_as_an_undamaged_road(tmp_path, xml, cause):
    write(write_voc(tmp_path, "a"), xml)
    with pytest.raises(UserError, match=cause):
        read_dataset(tmp_path)


def test_unlisted_labels_are_counted_and_their_image_stays_as_background(tmp_path):
    write_voc(tmp_path, "a", ("D44", BOX), ("D40", BOX), ("D50", BOX), ("D0w0", BOX))
    write_voc(tmp_path, "b", ("D44", BOX))
    dataset = read_dataset(tmp_path, CLASSES)
    assert [r.labels.tolist() for r in dataset.records] == [[3], []]
    assert dataset.left_out_labels == {"D44": 2, "D50": 1, "D0w0": 1}


def test_fractions_are_kept_and_empty_images_load(tmp_path):
    write_voc(tmp_path, "a", ("D00", [1, 20.65, 30, 40]))
    write_voc(tmp_path, "b")
    damaged, empty = read_dataset(tmp_path).records
    assert damaged.boxes.tolist() == [[1, 20.65, 30, 40]]
    assert (empty.boxes.shape, empty.labels.dtype) == ((0, 4), np.int64)


def test_bad_boxes_are_caught_with_their_file(tmp_path):
    boxes = [80, 90, 30, 40], [10, 10, 10, 50], BOX, [90, -5, 120, 40], [200, 0, 300, 40]
    write_voc(tmp_path, "a", *(("D00", box) for box in boxes))
    dataset = read_dataset(tmp_path)
    assert dataset.records[0].boxes.tolist() == [BOX, [90, 0, 100, 40]]
    assert dataset.notes() == [
        "boxes dropped, reversed or without area: 2 (a.xml)",
        "boxes dropped, outside their image: 1 (a.xml)",
        "boxes clipped to their image: 1 (a.xml)",
    ]


def test_unpaired_files_are_left_out_and_counted(tmp_path):
    write_voc(tmp_path, "a", ("D00", BOX))
    write_image(tmp_path / "images/no_labels.jpg")
    write(tmp_path / "annotations/xmls/no_picture.xml", voc_xml(("D00", BOX)))
    dataset = read_dataset(tmp_path)
    assert [r.name for r in dataset.records] == ["images/a.jpg"]
    assert dataset.notes() == [
        "label files left out, picture not found: 1 (no_picture.xml)",
        "images left out, no labels found: 1 (no_labels.jpg)",
    ]


def test_a_label_file_with_two_possible_images_is_refused(tmp_path):
    write_voc(tmp_path, "a")
    write_image(tmp_path / "images/a.png")
    with pytest.raises(UserError, match=r"a\.jpg or .*a\.png"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("stated_size", "box"), [((96, 64), [8, 16, 40, 32]), ((64, 96), [32, 8, 48, 40])])
def test_boxes_cover_the_same_pixels_however_the_tool_saw_a_rotated_photo(tmp_path, stated_size, box):
    image = write_image(tmp_path / "道路_01.JPG", (96, 64), (8, 16, 40, 32), orientation=6)
    write(tmp_path / "道路_01.xml", voc_xml(("ひび", box), size=stated_size))
    (only,) = read_dataset(tmp_path).records
    assert (only.name, only.width, only.height) == ("道路_01.JPG", 64, 96)
    assert objects_of(only) == [("ひび", bright_box_in(read_image(image)))]


def test_a_round_trip_through_coco_moves_no_edge(tmp_path):
    write_voc(tmp_path / "voc", "a", ("D10", [1, 1, 30.25, 40]))
    dataset = read_dataset(tmp_path / "voc")
    document = coco.labels_document(dataset.records, dataset.classes)
    assert "info" in document
    assert document["annotations"][0]["bbox"] == [1, 1, 29.25, 39]
    (through_coco,) = read_dataset(write(tmp_path / "coco/labels.json", json.dumps(document))).records
    voc.write(tmp_path / "back.xml", through_coco)
    assert objects_of(voc.read(tmp_path / "back.xml")) == [("D10", [1, 1, 30.25, 40])]


def test_real_china(real_data):
    dataset = read_dataset(real_data / "china/train")
    assert len(dataset.records) == 1200
    assert dataset.box_counts() == {"D00": 1642, "D10": 681, "D20": 388, "D40": 141, "Repair": 164}
    assert objects_of(dataset.records[0]) == [("D40", [203, 214, 238, 294])]


def test_a_label_without_its_image_never_lands_on_a_namesake(tmp_path):
    write_voc(tmp_path / "train", "1", ("D00", BOX))
    write(tmp_path / "train/annotations/xmls/2.xml", voc_xml(("D00", BOX)))
    write_image(tmp_path / "test/images/2.jpg")
    assert [r.name for r in read_dataset(tmp_path).records] == ["train/images/1.jpg"]


def test_folders_of_any_name_pair_by_stem(tmp_path):
    write_voc(tmp_path, "a", ("D00", BOX), images="photos", labels="boxes")
    assert [r.name for r in read_dataset(tmp_path).records] == ["photos/a.jpg"]


def test_names_that_differ_only_in_their_spaces_are_one_class(tmp_path):
    write_voc(tmp_path, "a", ("Block crack", BOX), (" Block\u00a0 crack", BOX))
    assert read_dataset(tmp_path).box_counts() == {"Block crack": 2}
