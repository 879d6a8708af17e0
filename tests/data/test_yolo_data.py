import numpy as np
import pytest

from roaddet.core.errors import UserError
from roaddet.data.reading import read_dataset
from tests.helpers import CLASSES, objects_of, write, write_image

ROW, BOX = "1 0.5 0.25 0.2 0.25\n", [40, 10, 60, 30]


def write_yolo(folder, text, stem="a"):
    write_image(folder / "images" / f"{stem}.jpg")
    write(folder / "labels" / f"{stem}.txt", text)


@pytest.mark.parametrize(
    ("names_file", "text"),
    [
        ("data.yaml", "path: /elsewhere\nnames: [crack, no]"),
        ("data.yaml", "names:\n  1: no\n  0: crack"),
        ("labels/train/classes.txt", "\ufeffcrack\r\nno\r\n"),
        ("obj.names", "crack\nno"),
    ],
)
def test_names_files_and_the_split_layout(tmp_path, names_file, text):
    for split in ("train", "val"):
        write_image(tmp_path / "images" / split / "a.jpg")
        write(tmp_path / "labels" / split / "a.txt", ROW if split == "train" else "")
    write(tmp_path / names_file, text)
    (only,) = read_dataset(tmp_path / "images/train").records
    assert objects_of(only) == [("no", BOX)]


def test_classes_name_the_ids_only_without_a_names_file(tmp_path):
    write_yolo(tmp_path, ROW)
    assert read_dataset(tmp_path).records[0].names == ["1"]
    assert read_dataset(tmp_path, ["D40", "D00"]).records[0].names == ["D00"]
    write(tmp_path / "classes.txt", "D00\nD40")
    assert read_dataset(tmp_path, ["D40", "D00"]).records[0].names == ["D40"]


def test_an_empty_or_absent_file_is_background_but_an_unlabelled_folder_is_left_out(tmp_path):
    write_yolo(tmp_path / "train", ROW)
    write_yolo(tmp_path / "train", "", "empty")
    write_image(tmp_path / "train/images/no_file.jpg")
    write_image(tmp_path / "test/images/unlabelled.jpg")
    write(tmp_path / "README.txt", "About this data")
    records = read_dataset(tmp_path).records
    assert [(r.path.stem, r.boxes.shape) for r in records] == [
        ("a", (1, 4)),
        ("empty", (0, 4)),
        ("no_file", (0, 4)),
    ]
    assert records[1].labels.dtype == np.int64


def test_an_overhanging_box_is_clipped_and_a_polygon_becomes_its_hull(tmp_path):
    write_yolo(tmp_path, "0 0.95 0.5 0.104 0.2\n1 0.1 0.5 0.3 0.25 0.2 0.75\n")
    assert objects_of(read_dataset(tmp_path, CLASSES).records[0]) == [
        ("D00", [89.8, 32, 100, 48]),
        ("D10", [10, 20, 30, 60]),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 0.5 0.5 0.2", "4 fields"),
        ("0 50 40 20 20", "not pixels"),
        ("0 0,5 0,5 0,2 0,2", "expected a number"),
    ],
)
def test_a_broken_row_is_named(tmp_path, row, cause):
    write_yolo(tmp_path, ROW + row)
    with pytest.raises(UserError, match=f"a.txt is broken: line 2: .*{cause}"):
        read_dataset(tmp_path)


def test_real_japan(real_data):
    dataset = read_dataset(real_data / "japan_yolo", CLASSES)
    assert len(dataset.records) == 300
    assert dataset.box_counts() == {"D00": 121, "D10": 115, "D20": 169, "D40": 77}
    assert dataset.left_out_labels == {"-1": 271}
    assert read_dataset(real_data / "japan_yolo").classes == ("0", "1", "2", "3")


def test_other_files_do_not_get_in_the_way(tmp_path):
    write_yolo(tmp_path, ROW)
    for name, text in (("images/notes.txt", "hello"), ("runs/metrics.json", '{"images": 4}'), ("x.json", "")):
        write(tmp_path / name, text)
    for path in (tmp_path, tmp_path / "images"):
        assert objects_of(read_dataset(path).records[0]) == [("1", BOX)]


def test_the_naming_of_ids_is_shown_and_an_id_beyond_the_names_file_is_refused(tmp_path):
    write_yolo(tmp_path, ROW)
    assert read_dataset(tmp_path, ["D20", "D40"]).notes() == ["YOLO ids are named by classes=: 0=D20, 1=D40"]
    write(tmp_path / "classes.txt", "crack")
    with pytest.raises(UserError, match=r"a\.txt has the id 1, but .*classes\.txt names only 0 to 0"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("rest", "manifest"),
    [
        ("7", ""),
        ("0.83", ""),
        ("7 0.83", ""),
        ("0.83 3.0", ""),
        ("0.83 -1", ""),
        ("0.83 412", ""),
        ("0.45 0.2 2", ""),
        ("0.45 0.2 2 0.55 0.3 2 0.91", ""),
        ("0.45 0.2 2 0.55 0.3 1 0.91 4", ""),
        ("0.45 0.2 1 0.7 0.3 2", ""),
        ("0.45 0.2 0.98 0.55 0.3 0.91", ""),
        ("0.45 0.2 0.98 0.55 0.3 0.91 0.8", ""),
        ("0.45 0.2 2 0 0 0", ""),
        ("0.45 0.2 1 0.5 0.3 1 9", ""),
        ("0.45 0.2 0.5 0.3", "kpt_shape: [2, 2]"),
        ("0.45 0.2 0.9 0.5 0.3 0.7 0.83", "kpt_shape: [2, 3]"),
    ],
)
def test_what_follows_a_box_is_ignored(tmp_path, rest, manifest):
    write_yolo(tmp_path, f"{ROW.strip()} {rest}")
    for path in (write(tmp_path / "data.yaml", f"train: images\n{manifest}"), tmp_path, tmp_path / "images"):
        assert objects_of(read_dataset(path, ["a", "b"]).records[0]) == [("b", BOX)]


@pytest.mark.parametrize("rest", ["", "0.9", "12", "0.9 12"])
def test_what_follows_a_polygon_is_ignored(tmp_path, rest):
    write_yolo(tmp_path, f"1 0.4 0.125 0.6 0.125 0.6 0.375 0.4 0.375 {rest}")
    assert objects_of(read_dataset(tmp_path).records[0]) == [("1", BOX)]


POLYGON = "0.4 0.125 0.6 0.125 0.6 0.375 0.4 0.375"


@pytest.mark.parametrize(
    ("row", "other_row", "box"),
    [
        ("0.5 0.25 0.2 0.25 0.83 1", "0.5 0.5 0.1 0.1 0.9 2", BOX),
        ("0.5 0.25 0.2 0.25 0.83 0", "0.5 0.5 0.1 0.1 0.9", BOX),
        ("0.5 0.25 0.2 0.25 1 0.83", "0.5 0.5 0.1 0.1 7 0.9", BOX),
        ("0.5 0.25 0.2 0.25 0.83 1.0", "0.5 0.5 0.1 0.1 0.9 2.0", BOX),
        (f"{POLYGON} 0.9 1", f"{POLYGON} 0.9 2", BOX),
        (f"{POLYGON} 0.9 1", POLYGON, [40, 10, 90, 80]),
        ("0.4 0.6 0.6 0.6 0.5 1", POLYGON, [40, 48, 60, 80]),
        ("0.4 0.6 0.6 0.6 0.5 1", "0.5 0.5 0.1 0.1", [40, 48, 60, 80]),
        ("0.3 0.3 0.4 0.2 0.2 0.3 0 0.25 0.1 0", POLYGON, [0, 0, 40, 24]),
        ("0.3 0.3 0.4 0.2 0.2 0.3 0.0 0.0", None, [0, 0, 40, 24]),
        ("0.4 0.6 0.6 0.6 0.5 1.0", None, [40, 48, 60, 80]),
        ("0.4 0.5 0.6 0.5 0.6 1 0.4 1", None, [40, 40, 60, 80]),
        ("0.5 0.25 0.2 0.25 0.1 0.2 1 0.5 0.3 1", "0.5 0.5 0.1 0.1 0.5 0.5 2 0.5 0.5 2", BOX),
        ("0.5 0.25 0.2 0.25 0 0 0.1 0.7 0.3 0.6", "0.5 0.5 0.1 0.1 0.5 0.5 0.9 0.5 0.5 0.8", BOX),
        ("0.5 0.25 0.2 0.25 0.45 0.2 0.9 0.5 0.3 0.75", POLYGON, [20, 16, 90, 60]),
    ],
)
def test_the_folders_other_rows_settle_one_that_has_two_readings(tmp_path, row, other_row, box):
    write_yolo(tmp_path, f"1 {row}")
    write(tmp_path / "labels/classes.txt", "a\nlong crack")
    if other_row:
        write_yolo(tmp_path, f"0 {other_row}", "b")
    assert objects_of(read_dataset(tmp_path).records[0]) == [("long crack", box)]


@pytest.mark.parametrize("row", ["0.4 0.6 0.6 0.6 0.5 1", "0.5 0.25 0.2 0.25 0.83 0", f"{POLYGON} 0.9 1"])
@pytest.mark.parametrize("count", [1, 20])
def test_a_row_that_nothing_settles_is_refused(tmp_path, row, count):
    write_yolo(tmp_path, f"1 {row}\n" * count)
    with pytest.raises(UserError, match=r"line 1: .* could be a polygon's last corner, or a confidence"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("picture", "label"),
    [
        ("Straße é 1", "Stra%C3%9Fe%20%C3%A9%201"),
        ("e\u0301", "\u00e9"),
        ("IMG_1", "img_1"),
        ("road (2)", "3fa85f64-road_2"),
        ("3fa85f64__road", "road"),
        ("road", "road.jpg"),
        ("road#1", "road_1"),
    ],
)
def test_a_label_file_whose_name_a_tool_has_changed(tmp_path, picture, label):
    write_yolo(tmp_path, "", "other")
    write_image(tmp_path / f"images/{picture}.jpg")
    write(tmp_path / f"labels/{label}.TXT", ROW)
    write(tmp_path / "Classes.txt", "a\nb")
    for path in (tmp_path, tmp_path / "images"):
        assert {r.path.stem: r.names for r in read_dataset(path).records} == {"other": [], picture: ["b"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_image_whose_label_file_may_be_unmatched_is_no_undamaged_road(tmp_path, encoding):
    for day in ("monday", "tuesday"):
        write_yolo(tmp_path / day, ROW)
    write_image(tmp_path / "monday/images/20240102-b.jpg")
    write(tmp_path / "monday/labels/20240101-b.txt", ROW.encode(encoding))
    write_image(tmp_path / "tuesday/images/clean.jpg")
    write(tmp_path / "tuesday/labels/notes.txt", "Drawn on Tuesday")
    dataset = read_dataset(tmp_path)
    assert [record.path.stem for record in dataset.records] == ["a", "a", "clean"]
    assert (
        "images without a label file left out, as an unmatched one may be theirs: 1 (20240102-b.jpg)"
        in dataset.notes()
    )


@pytest.mark.parametrize(("names", "name"), [("nc: 2", "y"), ("names: {1: b, 5: c}", "b")])
def test_a_data_yaml_with_gaps_in_its_names_or_none(tmp_path, names, name):
    write_yolo(tmp_path, ROW)
    write(tmp_path / "classes.txt", "x\ny")
    manifest = write(tmp_path / "data.yaml", f"train: images/a.jpg\n{names}")
    assert read_dataset(manifest).records[0].names == [name]


def test_singular_folder_names_and_a_manifest_of_any_name(tmp_path):
    for split in ("train", "val"):
        write_image(tmp_path / split / "image/1.jpg")
        write(tmp_path / split / "label/1.txt", ROW)
    write(tmp_path / "potholes.yaml", "train: train/image\nval: val/image\nnames: [a, b]")
    assert [objects_of(record) for record in read_dataset(tmp_path).records] == [[("b", BOX)]] * 2
