import json

import numpy as np
import pytest

from roaddet.core.errors import UserError
from roaddet.data.reading import read_dataset
from tests.helpers import objects_of, write, write_image


def labels(file_names=("a.jpg", "b.jpg"), **changes):
    box = {"id": 0, "image_id": 0, "category_id": 7, "bbox": [10, 20, 5.5, 6]} | changes
    return json.dumps(
        {
            "images": [
                {"id": i, "file_name": n, "width": 100, "height": 80} for i, n in enumerate(file_names)
            ],
            "annotations": [box],
            "categories": [{"id": 7, "name": "D20"}, {"id": 2, "name": "unused"}],
        }
    )


@pytest.mark.parametrize(
    ("label_file", "pictures", "path"),
    [
        ("labels.json", "", ""),
        ("labels.json", "images", "labels.json"),
        ("annotations/instances_val.json", "val", "annotations/instances_val.json"),
        ("annotations/instances_default.json", "images/default", ""),
    ],
)
def test_layouts(tmp_path, label_file, pictures, path):
    write(tmp_path / label_file, labels())
    for name in ("a.jpg", "b.jpg"):
        write_image(tmp_path / pictures / name)
    damaged, empty = read_dataset(tmp_path / path).records
    assert (damaged.path, objects_of(damaged)) == (
        tmp_path / pictures / "a.jpg",
        [("D20", [10, 20, 15.5, 26])],
    )
    assert (empty.boxes.shape, empty.labels.dtype, empty.classes) == ((0, 4), np.int64, ("D20",))


def test_a_split_finds_its_own_images_among_others_of_the_same_name(tmp_path):
    for split in ("train", "val"):
        write_image(tmp_path / split / "a.jpg")
    path = write(tmp_path / "annotations/instances_val.json", labels(["a.jpg"]))
    assert read_dataset(path).records[0].path == tmp_path / "val/a.jpg"


def test_a_missing_image_is_not_replaced_by_a_namesake_from_another_folder(tmp_path):
    write_image(tmp_path / "day1/a.jpg")
    dataset = read_dataset(write(tmp_path / "labels.json", labels(["day1/a.jpg", "day2/a.jpg"])))
    assert [r.path for r in dataset.records] == [tmp_path / "day1/a.jpg", None]


def test_labels_without_images_can_be_scored_against_but_not_trained_on(tmp_path):
    dataset = read_dataset(write(tmp_path / "labels.json", labels()))
    assert [(r.name, r.path, r.width) for r in dataset.records] == [
        ("a.jpg", None, 100),
        ("b.jpg", None, 100),
    ]
    with pytest.raises(UserError, match="no images"):
        dataset.with_images()


def test_crowd_regions_are_counted(tmp_path):
    dataset = read_dataset(write(tmp_path / "labels.json", labels(iscrowd=1)))
    assert (dataset.box_counts(), dataset.records[0].crowds) == ({}, (("D20", [10, 20, 15.5, 26]),))
    assert dataset.notes() == ["crowd regions, kept only for scoring and COCO: 1 (labels.json)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (labels()[:-9], "not valid JSON"),
        (labels(image_id=5), "image_id 5"),
        (labels(category_id=3), "category_id 3"),
        (labels(bbox=[1, 2, 3]), "four numbers"),
        ('{"images": [], "categories": []}', "'annotations' is missing"),
        (labels().replace('"D20"', "null"), "class name is missing"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"labels.json.*{cause}"):
        read_dataset(write(tmp_path / "labels.json", text))


def test_real_roboflow_export_whose_categories_share_a_name(real_data):
    dataset = read_dataset(real_data / "roboflow_coco")
    boxes = json.loads((real_data / "roboflow_coco/valid/_annotations.coco.json").read_text())["annotations"]
    assert (len(dataset.with_images().records), dataset.box_counts()) == (24, {"pothole": len(boxes)})


def test_a_split_does_not_borrow_a_missing_image_from_another(tmp_path):
    write_image(tmp_path / "val/a.jpg")
    write_image(tmp_path / "train/b.jpg")
    records = read_dataset(write(tmp_path / "annotations/instances_val.json", labels())).records
    assert [r.path for r in records] == [tmp_path / "val/a.jpg", None]


def test_two_entries_for_one_image_are_refused(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    with pytest.raises(UserError, match=r"a\.jpg twice"):
        read_dataset(write(tmp_path / "labels.json", labels(["day1/a.jpg", "day2/a.jpg"])))
