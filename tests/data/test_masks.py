import numpy as np
import pytest
from PIL import Image

from roaddet.data.images.media import find_media
from roaddet.data.reading import read_dataset
from roaddet.formats.masks import region_boxes
from tests.helpers import objects_of, write, write_image

BOX = [40, 10, 60, 30]


def write_mask(path, *regions, size=(100, 80)):
    """Each region is a box and its grey value or colour."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for (left, top, right, bottom), colour in regions:
        pixels[top:bottom, left:right] = colour
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def contents(path):
    return {record.path.name: objects_of(record) for record in read_dataset(path).records}


def test_a_mask_for_each_class_beside_its_photograph(tmp_path):
    for stem, regions in (("7_RS", [(BOX, 255)]), ("8_RS", []), ("gone", [(BOX, 255)])):
        write_mask(tmp_path / stem / f"{stem}_CRACK.png", *regions)
        write_mask(tmp_path / stem / f"{stem}_POTHOLE.png")
        write_mask(tmp_path / stem / f"{stem}_LANE.png", ([0, 0, 90, 80], 255))
    for stem in ("7_RS", "8_RS", "no_masks"):
        write_image(tmp_path / stem / f"{stem}_RAW.jpg")
    assert contents(tmp_path) == {"7_RS_RAW.jpg": [("CRACK", BOX)], "8_RS_RAW.jpg": []}
    assert [name.rpartition("_")[2] for name in find_media([tmp_path]).images] == ["RAW.jpg"] * 3


@pytest.mark.parametrize(
    ("photo", "mask", "name", "given"),
    [
        ("a.jpg", "a.png", "damage", ""),
        ("a.png", "a_mask.png", "damage", ""),
        ("IMG 1.jpg", "img%201_mask.png", "damage", ""),
        ("a.jpg", "a-D00.png", "D00", ""),
        ("a.jpg", "a_block_crack_mask_2.png", "block_crack", ""),
        ("images/a.png", "masks/a.png", "damage", "images"),
        ("images/a.jpg", "masks/a.jpg", "damage", ""),
        ("images/a.jpg", "masks/Pothole/a.png", "Pothole", ""),
        ("train_img/a.jpg", "train_lab/a.png", "damage", ""),
    ],
)
def test_layouts(tmp_path, photo, mask, name, given):
    photograph = write_image(tmp_path / photo)
    write_mask(tmp_path / mask, (BOX, 255))
    assert contents(tmp_path / given) == {photograph.name: [(name, BOX)]}


def test_colours_and_values_are_classes_and_a_smaller_mask_is_scaled(tmp_path):
    write_image(tmp_path / "voc/JPEGImages/a.jpg")
    write_mask(tmp_path / "voc/SegmentationClass/a.png", (BOX, (250, 50, 83)), ([0, 50, 99, 79], (9, 9, 99)))
    write_mask(tmp_path / "voc/SegmentationObject/a.png", (BOX, (128, 0, 0)))
    write(tmp_path / "voc/labelmap.txt", "# label:color\nbackground:0,0,0::\nhole:250,50,83::\nroad:9,9,99::")
    assert contents(tmp_path / "voc") == {"a.jpg": [("hole", BOX)]}
    write_image(tmp_path / "ids/a.jpg")
    write_mask(tmp_path / "ids/a.png", ([20, 5, 30, 15], 2), ([0, 20, 50, 40], 255), size=(50, 40))
    write(tmp_path / "ids/classes.txt", "background\ncrack\nhole")
    assert contents(tmp_path / "ids") == {"a.jpg": [("hole", BOX)]}


def test_beside_other_labels_a_mask_is_no_undamaged_road_and_a_photograph_is_no_mask(tmp_path):
    write_image(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "0 0.5 0.25 0.2 0.25")
    write_mask(tmp_path / "a_mask.png", (BOX, 255))
    Image.fromarray(np.random.default_rng(0).integers(256, size=(80, 100, 3), dtype=np.uint8)).save(
        tmp_path / "a_later.png"
    )
    assert contents(tmp_path) == {"a.jpg": [("0", BOX)], "a_later.png": []}


def test_near_specks_make_one_box_and_a_lone_one_makes_none():
    mask = np.zeros((600, 1000), bool)
    mask[100:301:20, 200:401:20] = True
    mask[500:502, 50:52] = True
    mask[590:, 990:] = True
    assert region_boxes(mask) == [[200, 100, 401, 301], [990, 590, 1000, 600]]


def test_a_photograph_whose_mask_may_be_unmatched_is_no_undamaged_road(tmp_path):
    for stem, crack in (("a", "a"), ("b", "typo")):
        write_image(tmp_path / f"{stem}.jpg")
        write_mask(tmp_path / f"{stem}_pothole.png")
        write_mask(tmp_path / f"{crack}_crack.png", (BOX, 255))
    assert contents(tmp_path) == {"a.jpg": [("crack", BOX)]}
