"""Data sets whose labels lie in several places or formats read alike, whichever path is given."""

import json
from pathlib import PureWindowsPath

import numpy as np
import pytest
from PIL import Image

from roaddet.core.errors import UserError
from roaddet.core.files import common_folder
from roaddet.data.images.media import find_media
from roaddet.data.reading import read_dataset
from tests.helpers import objects_of, voc_xml, write, write_image

BOX, ROW = [40, 10, 60, 30], "0 0.5 0.25 0.2 0.25"
LABELME = json.dumps({"shapes": [{"label": "crack", "points": [BOX[:2], BOX[2:]]}]})


def contents(path):
    return {record.path.stem: objects_of(record) for record in read_dataset(path).records}


@pytest.mark.parametrize("given", [".", "data.yaml", "images/train"])
@pytest.mark.parametrize(
    "files",
    [
        {"images/train/b.txt": ROW},
        {"images/train/b.json": "{}", "images/train/a.json": "{}", "labels/train/b.txt": ROW},
        {"labels/train/b.xml": voc_xml(("crack", BOX))},
        {"labels/train/b.json": LABELME},
    ],
    ids=["beside its image", "other JSON", "VOC", "LabelMe"],
)
def test_no_labelled_image_passes_for_undamaged(tmp_path, files, given):
    for stem in "ab":
        write_image(tmp_path / f"images/train/{stem}.jpg")
    for name, text in {
        "data.yaml": "train: images/train\nnames: [crack]",
        "labels/train/a.txt": ROW,
        **files,
    }.items():
        write(tmp_path / name, text)
    assert contents(tmp_path / given) == {"a": [("crack", BOX)], "b": [("crack", BOX)]}


def test_labels_copied_beside_their_images_are_read_once(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    for folder in ("images", "labels"):
        write(tmp_path / folder / "a.txt", ROW)
    assert contents(tmp_path / "images") == {"a": [("0", BOX)]}


@pytest.mark.parametrize(
    ("images", "given"),
    [("images/val", "images/val"), ("valid/images", "valid"), ("valid/images", "valid/images")],
)
def test_a_manifest_of_any_name_applies_to_its_own_splits_only(tmp_path, images, given):
    write_image(tmp_path / images / "a.jpg")
    write(tmp_path / images.replace("images", "labels") / "a.txt", f"{ROW} 0.45 0.2 0.55 0.3")
    write_image(tmp_path / "other/a.jpg")
    write(tmp_path / "other.yaml", "train: other\nnames: [pothole]")
    write(tmp_path / "pose.yaml", f"val: {images}\nkpt_shape: [2, 2]\nnames: [crack]")
    assert contents(tmp_path / given) == {"a": [("crack", BOX)]}


def test_a_dark_png_with_labels_of_its_own_is_no_mask(tmp_path):
    write_image(tmp_path / "a.jpg")
    Image.fromarray(np.full((80, 100, 3), 5, np.uint8)).save(tmp_path / "a_night.png")
    for stem in ("a", "a_night"):
        write(tmp_path / f"{stem}.txt", ROW)
    assert contents(tmp_path) == {"a": [("0", BOX)], "a_night": [("0", BOX)]}
    assert find_media((tmp_path,)).images == ["a.jpg", "a_night.png"]


def test_folders_on_two_drives_have_none_in_common():
    assert common_folder([PureWindowsPath("C:/a/b"), PureWindowsPath("c:/A/c")]) == PureWindowsPath("C:/a")
    with pytest.raises(UserError, match=r"lie on C:\\ and D:\\"):
        common_folder([PureWindowsPath("C:/a"), PureWindowsPath("D:/a")])
