"""Small exports in the shape that each labelling tool writes."""

import json

import pytest

from roaddet.core.errors import UserError
from roaddet.data.merging import merge
from roaddet.data.reading import read_dataset
from tests.data.test_coco_data import labels as coco_labels
from tests.helpers import objects_of, voc_xml, write, write_image, write_voc

BOX, ROW = [40, 10, 60, 30], "1 0.5 0.25 0.2 0.25\r\n"


def contents(path, **options):
    return {record.path.stem: objects_of(record) for record in read_dataset(path, **options).records}


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images", "labels"), ("img", "ann")])
def test_labelme_with_every_shape(tmp_path, images, labels):
    shapes = [
        {"label": "a", "points": [[60, 30], [40, 10]], "shape_type": "rectangle", "group_id": None},
        {"label": "a", "points": [[1, 9], [5, 2], [7, 4]], "shape_type": "polygon", "group_id": None},
        {"label": "b", "points": [[50, 40], [53, 44]], "shape_type": "circle"},
        {"label": "c", "points": [[1, 1], [9, 5]], "shape_type": "linestrip", "group_id": 1},
        {"label": "c", "points": [[20, 7], [30, 9]], "shape_type": "line", "group_id": 1},
        {"label": "d", "points": [[3, 3]], "shape_type": "point"},
    ]
    for stem, drawn in (("a", shapes), ("empty", [])):
        write_image(tmp_path / images / f"{stem}.JPG")
        document = {"shapes": drawn, "imagePath": "..\\old\\x.jpg", "imageWidth": 100, "imageHeight": 80}
        write(tmp_path / labels / f"{stem}.json", "\ufeff" + json.dumps(document))
    expected = [("a", BOX), ("a", [1, 2, 7, 9]), ("b", [45, 35, 55, 45]), ("c", [1, 1, 30, 9])]
    assert contents(tmp_path) == {"a": expected, "empty": []}
    assert read_dataset(tmp_path).notes() == ["boxes dropped, reversed or without area: 1 (a.json)"]


@pytest.mark.parametrize("text", ["", '{"shapes": [', '{"shapes": [{"label": "a"}]}', '{"shapes": null}'])
def test_a_broken_labelme_file_is_no_undamaged_road(tmp_path, text):
    write_image(tmp_path / "a.jpg")
    write(tmp_path / "a.json", text)
    with pytest.raises(UserError, match=r"a\.json"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("path", ["", "annotations.xml"])
def test_cvat_for_images(tmp_path, path):
    write(
        tmp_path / "annotations.xml",
        """<annotations><version>1.1</version><meta/>
        <image id="0" name="a.jpg" subset="Train" width="100" height="80">
          <box label="box" xtl="40.00" ytl="10" xbr="60" ybr="30"><attribute name="x">1</attribute></box>
          <box label="turned" xtl="30" ytl="35" xbr="70" ybr="45" rotation="90"/>
          <polyline label="line" points="1.5,9;5,2;7,4"/>
          <ellipse label="ellipse" cx="50" cy="40" rx="10" ry="10" rotation="45"/>
          <mask label="mask" rle="0, 12" left="2" top="3" width="4" height="3"/>
          <tag label="sunny"/>
        </image>
        <image id="1" name="a.jpg" subset="Validation" width="100" height="80"/></annotations>""",
    )
    for subset in ("Train", "Validation"):
        write_image(tmp_path / "images" / subset / "a.jpg")
    dataset = read_dataset(tmp_path / path)
    assert [record.name for record in dataset.records] == ["images/Train/a.jpg", "images/Validation/a.jpg"]
    assert dict(objects_of(dataset.records[0])) == {
        "box": BOX,
        "turned": [45, 20, 55, 60],
        "line": [1.5, 2, 7, 9],
        "ellipse": [40, 30, 60, 50],
        "mask": [2, 3, 6, 6],
    }
    assert dataset.notes()[1:] == ["shapes left out, as a <tag> is no box: 1 (annotations.xml)"]


def test_cvat_for_video_keeps_frames_without_a_visible_track(tmp_path):
    box = 'xtl="40" ytl="10" xbr="60" ybr="30"'
    write(
        tmp_path / "annotations.xml",
        f"""<annotations><meta><task><start_frame>0</start_frame><stop_frame>10</stop_frame>
        <frame_filter>step=5</frame_filter></task></meta><track id="0" label="a">
        <box frame="5" outside="0" {box}/><box frame="10" outside="1" {box}/></track></annotations>""",
    )
    for frame in (0, 5, 10):
        write_image(tmp_path / f"images/frame_{frame:06d}.PNG")
    assert contents(tmp_path) == {"frame_000000": [], "frame_000005": [("a", BOX)], "frame_000010": []}


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [], "segmentation": [[40, 10, 50, 20, 45, 12], [55, 30, 60, 25, 58, 28]]},
        {"bbox": [40, 10, 20, 20], "iscrowd": 1, "segmentation": {"counts": []}, "attributes": {}},
        {"bbox": [40, 10, 20, 20], "segmentation": [], "attributes": {"rotation": 0.0}},
    ],
)
def test_coco_with_only_polygons_or_with_cvats_masks(tmp_path, fields):
    write_image(tmp_path / "images/a.jpg")
    write(tmp_path / "result.json", coco_labels(["/data/upload/1/a.jpg"], **fields))
    assert contents(tmp_path) == {"a": [("D20", BOX)]}


def test_cvats_rotation_in_coco_and_voc(tmp_path):
    write_image(tmp_path / "coco/a.jpg")
    write(
        tmp_path / "coco/x.json", coco_labels(["a.jpg"], bbox=[30, 35, 40, 10], attributes={"rotation": 270})
    )
    rotation = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    xml = voc_xml(("D20", [30, 35, 70, 45])).replace("</object>", f"{rotation}</object>")
    write(write_voc(tmp_path / "voc", "a"), xml)
    assert contents(tmp_path / "coco") == contents(tmp_path / "voc") == {"a": [("D20", [45, 20, 55, 60])]}


def test_label_studios_own_json_is_named(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    write(tmp_path / "project-1.json", '[{"id": 1, "annotations": [], "data": {"image": "a.jpg"}}]')
    with pytest.raises(UserError, match=r"Label Studio.*Export as COCO"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("layout", "paths"),
    [
        ("{}/{}", "train: ../train/images\nval: ../valid/images\ntest: ../test/images"),
        ("{}/{}", "train: /content/roads-2/train/images\nval: /content/roads-2/valid/images"),
        ("{1}/{0}", "path: ../datasets/roads\ntrain: images/train\nval: [images/valid]\ntest:"),
        ("{1}/{0}", "train: D:\\work\\roads\\images\\train\nval: D:\\work\\roads\\images\\valid\\"),
        ("{1}/{0}", "path: .\nTrain: train.txt\nValidation: valid.txt"),
    ],
)
def test_a_data_yaml_from_another_computer(tmp_path, layout, paths):
    for part in ("train", "valid"):
        write_image(tmp_path / "roads" / layout.format(part, "images") / f"{part}1.jpg")
        write(tmp_path / "roads" / layout.format(part, "labels") / f"{part}1.txt", ROW)
        write(tmp_path / f"roads/{part}.txt", f"data/images/{part}/{part}1.jpg\r\n")
    write_image(tmp_path / "train/images/another_data_set.jpg")
    manifest = write(tmp_path / "roads/roads.yaml", f"{paths}\nnames: [a, b]")
    assert contents(manifest, splits=["train"]) == {"train1": [("b", BOX)]}
    assert contents(manifest, splits=["val"]) == {"valid1": [("b", BOX)]}
    assert list(contents(manifest)) == ["train1", "valid1"]


def test_darknet_lists_its_splits_within_one_folder(tmp_path):
    for stem, part in (("a", "train"), ("b", "test")):
        write_image(tmp_path / f"obj/{stem}.jpg")
        write(tmp_path / f"obj/{stem}.txt", ROW)
        write(tmp_path / f"{part}.txt", f"data/obj/{stem}.jpg\n")
    write(tmp_path / "roads.names", "x\ny\n")
    keys = "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/roads.names\n"
    manifest = write(tmp_path / "obj.data", keys)
    assert contents(manifest, splits=["val"]) == {"b": [("y", BOX)]}
    assert read_dataset(manifest, splits=["val"]).load_report.changes == []
    assert contents(tmp_path) == {"a": [("y", BOX)], "b": [("y", BOX)]}


def test_roboflows_darknet_names_file(tmp_path):
    write_image(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", ROW)
    write(tmp_path / "_darknet.labels", "x\ny")
    assert contents(tmp_path) == {"a": [("y", BOX)]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk", "shift_jis"])
def test_xml_in_any_declared_encoding(tmp_path, encoding):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>\r\n<!DOCTYPE annotation>' + voc_xml(("道路", BOX))
    write(write_voc(tmp_path, "a"), xml.encode(encoding))
    assert contents(tmp_path) == {"a": [("道路", BOX)]}


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "D00">]>' + voc_xml(("&e;", BOX)), "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>' + voc_xml(("&e;", BOX)), "entities"),
        ("<annotation>" + "<a>" * 5000 + "</a>" * 5000 + "</annotation>", "depth"),
        (voc_xml(("D00", BOX)).replace("object>", "objekt>"), "outside any <object>"),
    ],
    ids=range(4),
)
def test_entities_deep_nesting_and_stray_boxes_are_refused(tmp_path, xml, cause):
    write(write_voc(tmp_path, "a"), xml)
    with pytest.raises(UserError, match=rf"a\.xml.*{cause}"):
        read_dataset(tmp_path)


def test_a_label_file_beyond_the_limit_is_refused_unread(tmp_path):
    with write_voc(tmp_path, "a").open("r+b") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(UserError, match="65 MiB, and such a file may have 64"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("stated", "written", "outcome"),
    [
        ((200, 160), [80, 20, 120, 60], "scaled"),
        ((50, 40), [20, 5, 30, 15], "scaled"),
        ((400, 80), [160, 10, 240, 30], "scaled"),
        ((600, 600), BOX, "taken as written"),
        ((50, 40), BOX, "taken as written"),
    ],
)
@pytest.mark.parametrize("copies", [1, 10])
def test_a_resized_image_is_told_from_a_wrong_size_whatever_else_the_set_has(
    tmp_path, stated, written, copies, outcome
):
    write(write_voc(tmp_path, "b"), voc_xml(("D00", [0, 0, 900, 900]), size=stated))
    write(write_voc(tmp_path, "a"), voc_xml(*[("D00", written)] * copies, size=stated))
    assert contents(tmp_path)["a"] == [("D00", BOX)] * copies
    assert f"boxes {outcome}" in read_dataset(tmp_path).notes()[0]


def test_data_sets_merge_by_name_after_renaming(tmp_path):
    write_voc(tmp_path / "one", "a", ("D40", BOX), ("D00", BOX), ("pothole", BOX))
    write_image(tmp_path / "two/a.jpg")
    write(tmp_path / "two/a.txt", ROW)
    paths = tmp_path / "one", tmp_path / "two"
    merged = merge([read_dataset(path, rename={"pothole": "D40", "1": "D10"}) for path in paths])
    assert merged.classes == ("D00", "D10", "D40")
    assert {r.name: r.names for r in merged.records} == {
        "one/images/a.jpg": ["D40", "D00", "D40"],
        "two/a.jpg": ["D10"],
    }
    with pytest.raises(UserError, match="two has class ids but no names"):
        merge([read_dataset(path) for path in paths])


def write_yolo(folder, *stems):
    for stem in stems:
        write_image(folder / "images" / f"{stem}.jpg")
        write(folder / "labels" / f"{stem}.txt", ROW)


def test_a_manifest_may_name_another_data_set_and_counts_what_it_leaves_out(tmp_path):
    write_yolo(tmp_path / "a", "train/1")
    write_yolo(tmp_path / "b", "train/2")
    write_image(tmp_path / "a/images/train/unlabelled/3.jpg")
    write(tmp_path / "a/val.txt", "images/train/1.jpg\nimages/train/gone.jpg")
    text = f"train: [{tmp_path}/a/images/train, {tmp_path}/b/images/train]\nval: val.txt\nnames: [x, y]"
    dataset = read_dataset(write(tmp_path / "a/data.yaml", text))
    assert [record.path.stem for record in dataset.records] == ["1", "2"]
    assert [change.file for change in dataset.load_report.changes] == ["images/train/gone.jpg", "3.jpg"]
    write_yolo(tmp_path / "a", "more/4")
    manifest = write(tmp_path / "a/x.yaml", "train: images\ntest: val.txt\nnames: [x, y]")
    with pytest.raises(UserError, match="no `val` images"):
        read_dataset(manifest, splits=["val"])


def test_a_names_file_covers_its_own_splits_but_not_another_collection(tmp_path):
    write_yolo(tmp_path / "one", "train/1", "val/2")
    write(tmp_path / "one/labels/train/classes.txt", "x\ny")
    write(tmp_path / "one/labels/val/classes.txt", "x")
    assert contents(tmp_path / "one") == {"1": [("y", BOX)], "2": [("y", BOX)]}
    write_yolo(tmp_path / "two", "3")
    with pytest.raises(UserError, match="nothing names those of two"):
        read_dataset(tmp_path)


def test_a_coco_file_finds_its_splits_images_in_subfolders(tmp_path):
    for name in ("train/a.jpg", "train/day2/b.jpg", "val/a.jpg"):
        write_image(tmp_path / "images" / name)
    path = write(tmp_path / "annotations/train.json", coco_labels(["a.jpg", "day2/b.jpg"]))
    assert [r.name for r in read_dataset(path).records] == ["images/train/a.jpg", "images/train/day2/b.jpg"]


def test_cvat_for_video_with_skeletons_in_both_forms(tmp_path):
    point = '<points frame="0" outside="0" points="1,2"/>'
    write(
        tmp_path / "annotations.xml",
        f"""<annotations><track label="a"><box frame="0" xtl="40" ytl="10" xbr="60" ybr="30"/></track>
        <track label="old"><track label="1">{point}</track><track label="2">{point}</track></track>
        <track label="new"><skeleton frame="0">{point}</skeleton></track></annotations>""",
    )
    write_image(tmp_path / "images/frame_000000.PNG")
    assert contents(tmp_path) == {"frame_000000": [("a", BOX)]}
    assert [change.count for change in read_dataset(tmp_path).load_report.changes] == [1, 1]


@pytest.mark.parametrize(
    "name",
    ["/data/local-files/?d=day%201%5Cmy%20road.jpg", "images/3fa85f64-my_road.jpg", "Day 1/MY ROAD.JPG"],
)
def test_a_coco_name_that_a_tool_has_changed(tmp_path, name):
    write_image(tmp_path / "images/day 1/my road.jpg")
    write(tmp_path / "result.json", coco_labels([name], bbox=[40, 10, 20, 20]))
    assert contents(tmp_path) == {"my road": [("D20", BOX)]}


def test_label_studio_states_the_stored_size_of_a_photo_that_it_shows_upright(tmp_path):
    write_image(tmp_path / "images/a.jpg", orientation=6)
    box = {"image_id": 0, "category_id": 0, "segmentation": [], "bbox": [8, 10, 32, 40]}
    polygon = box | {"segmentation": [[10, 8, 50, 8, 50, 40]], "bbox": [10, 8, 40, 32]}
    document = {
        "images": [{"id": 0, "file_name": "..\\..\\media\\upload\\4\\a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": 0, "name": "a"}],
        "annotations": [box, polygon],
        "info": {"contributor": "Label Studio"},
    }
    write(tmp_path / "result.json", json.dumps(document))
    assert contents(tmp_path) == {"a": [("a", [8, 10, 40, 50])] * 2}


def test_a_box_that_fits_only_the_upright_image_is_not_turned(tmp_path):
    write_image(tmp_path / "a.jpg", orientation=6)
    write(tmp_path / "a.xml", voc_xml(("a", [10, 60, 30, 98])))
    assert contents(tmp_path) == {"a": [("a", [10, 60, 30, 98])]}


def test_images_labelled_in_another_format_than_their_neighbours(tmp_path):
    for stem in "abcd":
        write_image(tmp_path / f"{stem}.jpg")
    write(tmp_path / "a.xml", voc_xml(("voc", BOX)))
    write(tmp_path / "b.json", json.dumps({"shapes": [{"label": "labelme", "points": [BOX[:2], BOX[2:]]}]}))
    for stem in "ac":
        write(tmp_path / f"{stem}.txt", ROW)
    assert any("no classes.txt names their ids: 1 (c.txt)" in note for note in read_dataset(tmp_path).notes())
    write(tmp_path / "classes.txt", "voc\nyolo")
    assert contents(tmp_path) == {"a": [("voc", BOX)], "b": [("labelme", BOX)], "c": [("yolo", BOX)]}


def test_the_files_of_other_coco_tasks_are_passed_over(tmp_path):
    write_image(tmp_path / "images/default/a.jpg")
    for task in ("instances", "person_keypoints"):
        write(tmp_path / f"annotations/{task}_default.json", coco_labels(["a.jpg"], bbox=[40, 10, 20, 20]))
    write(tmp_path / "annotations/captions_default.json", '{"images": [], "annotations": [{"caption": ""}]}')
    assert contents(tmp_path) == {"a": [("D20", BOX)]}
