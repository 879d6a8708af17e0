"""Data sets that bring their own splits. Each picture's stem starts with the split that it is meant for."""

import json

import pytest

import roaddet
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.train import TrainSettings
from roaddet.core.errors import UserError
from roaddet.data.loaders.class_folders import read_class_folders
from roaddet.data.reading import read_dataset
from roaddet.data.splits.named import FOR_SCORING
from roaddet.formats.split_names import split_named, splits_among
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data
from tests.helpers import voc_xml, write, write_image, write_voc

BOX, ROW = [40, 10, 60, 30], "0 0.5 0.25 0.2 0.25\n"
STEMS = {"train": ["train0", "train1", "train2"], "val": ["val0", "val1"], "test": ["test0"]}
CVAT_NAMES = {"train": "Train", "val": "Validation", "test": "Test"}


def stems(dataset):
    return sorted(record.path.stem for record in dataset.records)


def training_data(*keys, task="detection"):
    return load_training_data(
        load_settings("train", TrainSettings, to_overrides(keys, {})).data, None, find_task(task)
    )


def coco_text(names):
    images = [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [40, 10, 20, 20]} for n in range(len(names))]
    return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]})


def write_yolo(folder, stem):
    write_image(folder / f"{stem}.jpg")
    write(folder / f"{stem}.txt", ROW)


def folders(*names):
    def lay_out(root):
        for name, own in zip(names, STEMS.values(), strict=True):
            for stem in own:
                write_voc(root / name, stem, ("a", BOX))
        return root

    return lay_out


def folders_with_trainval(root):
    for stem in STEMS["train"] + STEMS["val"]:
        write_voc(root / "trainval", stem, ("a", BOX))
    return folders("train", "val", "test")(root)


def image_sets(root):
    lists = {**STEMS, "trainval": STEMS["train"] + STEMS["val"]}
    for name, own in lists.items():
        write(root / f"ImageSets/Main/{name}.txt", "\r\n".join(own))
        write(root / f"ImageSets/Main/a_{name}.txt", "test0 -1")
    write(root / "ImageSets/Segmentation/train.txt", "val0")
    for stem in [*lists["trainval"], "test0", "unlisted"]:
        write_voc(root, stem, ("a", BOX), images="JPEGImages", labels="Annotations")
    return root


def cvat_file(root):
    box = '<box label="a" xtl="40" ytl="10" xbr="60" ybr="30"/>'
    images = [(stem, CVAT_NAMES[split]) for split, own in STEMS.items() for stem in own]
    for stem, _ in images:
        write_image(root / f"images/{stem}.jpg")
    body = "".join(f'<image name="{stem}.jpg" subset="{subset}">{box}</image>' for stem, subset in images)
    return write(root / "annotations.xml", f"<annotations>{body}</annotations>")


def coco_files(root):
    for name, own in {**STEMS, "trainval": STEMS["train"] + STEMS["val"]}.items():
        write(root / f"annotations/instances_{name}2017.json", coco_text([f"{stem}.jpg" for stem in own]))
        for stem in own:
            write_image(root / f"images/{stem}.jpg")
    write(root / "annotations/image_info_test-dev2017.json", '{"images": [], "categories": []}')
    return root


def cvat_yolo_exports(root):
    """Three tasks, of which each calls its own images `train`."""
    for split, own in STEMS.items():
        for stem in own:
            write_yolo(root / split / "obj_train_data", stem)
        write(root / split / "train.txt", "\n".join(f"data/obj_train_data/{stem}.jpg" for stem in own))
    return root


def text_lists(root):
    for split, own in STEMS.items():
        write(root / f"{split}.txt", "\n".join(f"C:\\data\\obj\\{stem}.jpg" for stem in own))
        for stem in own:
            write_yolo(root / "obj", stem)
    return root


def manifest_of_pictures(root):
    for stem in (stem for own in STEMS.values() for stem in own):
        write_yolo(root / "obj", stem)
    lists = {split: [f"obj/{stem}.jpg" for stem in own] for split, own in STEMS.items()}
    lists["train"].append("obj/test0.jpg")
    return write(root / "data.yaml", json.dumps(lists))


def lists_in(folder, spell, image="{}"):
    def lay_out(root):
        for split, own in STEMS.items():
            write(root / folder / f"{split}.txt", "\n".join(image.format(spell(stem)) for stem in own))
            for stem in own:
                write_voc(root / "roads", stem, ("a", BOX))
        return root

    return lay_out


def manifest_of_one_folder(root):
    for split, own in STEMS.items():
        for stem in own:
            write_yolo(root / "images" / split, stem)
    return write(root / "data.yaml", "train: images\nval: images")


LAYOUTS = {
    "lists of a renamed folder": lists_in(".", str, "/content/darknet/data/obj/{}.jpg"),
    "lists in another case": lists_in("ImageSets/Main", str.upper),
    "lists among the labels": lists_in("roads/annotations", str),
    "lists in any folder": lists_in("dataSet", str),
    "manifest of one folder": manifest_of_one_folder,
    "long names": folders("training", "Validation", "testing"),
    "sets": folders("trainSet", "valid_set", "test-set"),
    "darknet": folders("obj_Train_data", "obj_Validation_data", "obj_Test_data"),
    "twins": folders("Japan_train", "Japan_val", "Japan_test"),
    "glued": folders("traincrop", "valcrop", "testcrop"),
    "unlike twins": folders("train_day", "val_dusk", "night testing"),
    "nested": folders("test/train/train", "test/train/val", "test/test1"),
    "trainval": folders_with_trainval,
    "image sets": image_sets,
    "image sets beside the pictures": lambda root: image_sets(root) / "JPEGImages",
    "cvat file": cvat_file,
    "cvat folder": lambda root: cvat_file(root).parent,
    "coco files": coco_files,
    "cvat yolo": cvat_yolo_exports,
    "text lists": text_lists,
    "manifest": manifest_of_pictures,
    "manifest's folder": lambda root: manifest_of_pictures(root).parent,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_trains_on_train_and_scores_val_and_converts_with_its_splits(tmp_path, layout, capsys):
    path = LAYOUTS[layout](tmp_path / "home/test/roads")
    assert list(map(stems, training_data(f"data.train={path}"))) == [STEMS["train"], STEMS["val"]]
    assert f"took train (3) and val (2) of {path}; left out test (1)" in capsys.readouterr().out
    for format, name in (("yolo", "data.yaml"), ("coco", "annotations.json"), ("voc", "")):
        converted = roaddet.convert(source=path, format=format, out=format).out / name
        for split, own in STEMS.items():
            assert stems(read_dataset(converted, splits=[split])) == own
    assert stems(read_dataset(path, splits=FOR_SCORING)) == STEMS["val"]


def test_names_that_only_contain_such_a_word_are_no_splits():
    names = ["latest", "contest", "train_station", "Valencia", "invalid", "dev"]
    assert splits_among(names) == splits_among(["test_track", "town"]) == {}
    assert splits_among(["roads", "roads_test"]) == {"roads_test": "test"}
    assert [split_named(name) for name in ("train_val", "val2017", "train_test")] == ["trainval", "val", None]
    assert splits_among(["train", "eval", "test_night", "latest"]) == {
        "train": "train",
        "eval": "val",
        "test_night": "test",
    }


def test_a_split_that_the_user_names_is_taken_as_asked(tmp_path):
    folders("train", "val", "test")(tmp_path / "roads")
    coco_files(tmp_path / "coco")
    for path in ("roads/test", "coco/annotations/instances_test2017.json"):
        assert stems(read_dataset(tmp_path / path, splits=["train", "val"])) == ["test0"]
    names = ["train/images/train0.jpg", "test/images/test0.jpg"]
    mixed = write(tmp_path / "roads/val.json", coco_text(names))
    assert stems(read_dataset(mixed, splits=FOR_SCORING)) == ["test0", "train0"]


def test_test_is_scored_without_val_but_never_trained_or_validated_on(tmp_path):
    folders("trainval", "trainval", "test")(tmp_path / "roads")
    assert stems(read_dataset(tmp_path / "roads", splits=FOR_SCORING)) == ["test0"]
    write(tmp_path / "roads/test/annotations/xmls/test0.xml", "broken")
    train, val = training_data("data.train=roads")
    assert sorted(stems(train) + stems(val)) == STEMS["train"] + STEMS["val"]
    with pytest.raises(UserError, match=r"no `val` images with labels, only train \(5\) and test \(1\)"):
        training_data("data.train=roads", "data.val=roads")


def test_test_does_not_stand_in_for_a_training_set_without_labels(tmp_path):
    write_image(tmp_path / "train/images/a.jpg")
    write_voc(tmp_path / "test", "b", ("a", BOX))
    with pytest.raises(UserError, match="no `train` images with labels"):
        read_dataset(tmp_path, splits=["train", "val"])


def test_a_lone_test_folder_is_trained_on_only_if_it_is_given(tmp_path):
    roads = tmp_path / "my/own/roads"
    write_image(roads / "images/test/a.jpg")
    write(roads / "labels/test/a.txt", ROW)
    with pytest.raises(UserError, match=r"no `train` images with labels, only test \(1\)"):
        read_dataset(roads, splits=["train", "val"])
    assert stems(read_dataset(roads, splits=FOR_SCORING)) == ["a"]
    assert stems(read_dataset(roads / "images/test", splits=["train", "val"])) == ["a"]


def test_a_manifest_that_names_one_folder_twice_or_a_folder_of_splits(tmp_path):
    for split in ("train", "test"):
        write_yolo(tmp_path / "images" / split, split)
    dataset = read_dataset(
        write(tmp_path / "data.yaml", "train: images\nval: images/train"), splits=["train", "val"]
    )
    assert (stems(dataset), dataset.splits) == (["train"], [{"train"}])


def test_a_merged_set_without_val_gives_its_share_and_the_other_keeps_its_own(tmp_path):
    folders("train", "val", "test")(tmp_path / "roads")
    for number in range(4):
        write_voc(tmp_path / "more", f"x{number}", ("a", BOX))
    train, val = map(stems, training_data("data.train=[roads,more]", "data.val_fraction=0.25"))
    assert (train[:3], val[:2], len(train), len(val)) == (STEMS["train"], STEMS["val"], 6, 3)


def test_predictions_for_a_whole_folder_are_scored_on_its_val(tmp_path):
    def lines(*splits):
        found = {"boxes": [BOX], "scores": [0.9], "labels": ["a"]}
        names = [f"{split}/images/{stem}.jpg" for split in splits for stem in STEMS[split]]
        return write(tmp_path / "found.jsonl", "\n".join(json.dumps({"image": n} | found) for n in names))

    roads = folders("train", "val", "test")(tmp_path / "roads")
    write(roads / "train/annotations/xmls/train0.xml", voc_xml(("a", [0, 0, 9, 9])))
    assert roaddet.evaluate(predictions=lines(*STEMS), truth=roads, report=False).metrics["F1"] == 1
    with pytest.raises(UserError, match="not about the split"):
        roaddet.evaluate(predictions=lines("test"), truth=roads)

    labels = roaddet.convert(source=roads, format="coco").out / "annotations.json"
    results = [each | {"score": 0.9} for each in json.loads(labels.read_text())["annotations"]]
    path = write(tmp_path / "results.json", json.dumps(results))
    assert roaddet.evaluate(predictions=path, truth=labels, report=False).metrics["F1"] == 1


def test_truth_without_any_box_is_an_error(tmp_path):
    write_voc(tmp_path / "roads", "a")
    found = write(tmp_path / "found.jsonl", '{"image": "a.jpg", "boxes": [], "scores": [], "labels": []}')
    with pytest.raises(UserError, match="has no box in its 1 image"):
        roaddet.evaluate(predictions=found, truth="roads")


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}",
        "seg_{split}/{name}",
        "seg_{split}/seg_{split}/{name}",
        "dataset/{split}/{name}",
        "{name}/{split}",
    ],
)
def test_class_folders_with_splits_above_or_below_the_classes(tmp_path, pattern):
    for split in STEMS:
        for name in ("test_patch", "train_station"):
            write_image(tmp_path / "set" / pattern.format(split=split, name=name) / f"{split}.jpg")
    train, val = training_data("model=cnn", "data.train=set", task="classification")
    assert (stems(train), stems(val)) == (["train"] * 2, ["val"] * 2)
    assert train.classes == ("test_patch", "train_station")


def test_classes_may_be_called_like_splits_and_a_test_folder_may_lie_beside_them(tmp_path):
    for name in ("train/a", "valid/b", "invalid/c", "test/valid/d"):
        write_image(tmp_path / f"{name}.jpg")
    dataset = read_class_folders(tmp_path, ["train", "val"])
    assert (dataset.classes, stems(dataset)) == (("invalid", "train", "valid"), ["a", "b", "c"])


@pytest.mark.parametrize("key", ["data.val_fraction=0.5", "data.fold=0"])
def test_model_labelled_images_are_never_validated_on(tmp_path, key):
    for number in range(6):
        write_voc(tmp_path / "roads", f"true{number}", ("a", BOX))
    names = [f"train/model{number}.jpg" for number in range(12)] + ["val/model.jpg"]
    for name in names:
        write_image(tmp_path / name)
    found = {"width": 100, "height": 80, "boxes": [[1, 1, 9, 9]], "scores": [0.9], "labels": ["a"]}
    lines = [json.dumps({"image": name} | found) for name in [*names, "roads/images/true0.jpg"]]
    path = write(tmp_path / "detections.jsonl", "\n".join(lines))

    train, val = training_data(f"data.train=[{path},{tmp_path / 'roads'}]", key)
    assert {stem[:4] for stem in stems(val)} == {"true"}
    assert [r.boxes.tolist() for r in [*train.records, *val.records] if "true" in r.path.stem] == [[BOX]] * 6
    assert sum("model" in stem for stem in stems(train)) == 12
    with pytest.raises(UserError, match="only a model's labels"):
        training_data(f"data.train={path}", key)


@pytest.mark.parametrize(
    ("lay_out", "name"),
    [
        (image_sets, "ImageSets/Main/test.txt"),
        (text_lists, "test.txt"),
        (lists_in("dataSet", str), "dataSet/test.txt"),
    ],
)
def test_a_list_of_images_is_a_data_set(tmp_path, lay_out, name):
    path = lay_out(tmp_path) / name
    assert stems(read_dataset(path, splits=FOR_SCORING)) == ["test0"]
    assert stems(read_dataset(write(path, "train1.xml\n\nval0.JPG"))) == ["train1", "val0"]
    with pytest.raises(UserError, match="lists no labelled image"):
        read_dataset(write(path, "gone"))


def test_a_list_with_other_words_counts_where_nothing_else_holds_its_images_out(tmp_path):
    for stem in ("a", "b", "c"):
        write_voc(tmp_path, stem, ("a", BOX))
    write(tmp_path / "ImageSets/Main/val.txt", "b")
    write(tmp_path / "ImageSets/Main/test_night.txt", "c")
    assert stems(read_dataset(tmp_path, splits=["train"])) == ["a"]


def test_a_line_whose_image_is_gone_does_not_take_a_namesake(tmp_path):
    for name in ("day1/a", "day1/b", "day2/c", "train/d"):
        write_yolo(tmp_path / name.partition("/")[0], name[-1])
    write(tmp_path / "test.txt", "day2/a.jpg\nday2/c.jpg\ntest/d.jpg")
    assert stems(read_dataset(tmp_path, splits=["train"])) == ["a", "b", "d"]


@pytest.mark.parametrize("content", [b"gone.jpg", b"", "Prüfung der Straße".encode("cp1252")])
def test_a_list_that_names_no_image_is_reported_but_one_in_another_encoding_is_refused(tmp_path, content):
    write_voc(tmp_path, "a", ("a", BOX))
    (tmp_path / "test.txt").write_bytes(content)
    assert read_dataset(tmp_path).notes() == [
        "split lists ignored, as they name none of the images: 1 (test.txt)"
    ]
    (tmp_path / "test.txt").write_text("a.jpg", encoding="utf-16")
    with pytest.raises(UserError, match=r"test\.txt is not UTF-8"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "name", ["train.json", "instances_Train.json", "train_station.json", "test_track.json"]
)
def test_the_name_of_a_label_file_does_not_put_test_folders_into_training(tmp_path, name):
    images = [write_image(tmp_path / f"{split}/{split}0.jpg") for split in ("train", "test")]
    path = write(tmp_path / name, coco_text([image.relative_to(tmp_path).as_posix() for image in images]))
    assert stems(read_dataset(path, splits=["train", "val"])) == ["train0"]


def test_predictions_whose_names_several_splits_have_follow_their_origin(tmp_path):
    for split in STEMS:
        write_voc(tmp_path / "roads" / split, "a", ("a", BOX))
    found = {"image": "images/a.jpg", "boxes": [BOX], "scores": [0.9], "labels": ["a"]}
    keys = {
        "predictions": write(tmp_path / "detections.jsonl", json.dumps(found)),
        "truth": "roads",
        "report": False,
    }
    with pytest.raises(UserError, match=r"could be val/images/a\.jpg or train/images/a\.jpg"):
        roaddet.evaluate(**keys)
    write(tmp_path / "predict.json", json.dumps({"root": str(tmp_path / "roads/test")}))
    with pytest.raises(UserError, match="not about the split"):
        roaddet.evaluate(**keys)
    write(tmp_path / "predict.json", json.dumps({"root": str(tmp_path / "roads/val")}))
    assert roaddet.evaluate(**keys).metrics["F1"] == 1


@pytest.mark.parametrize("by_lists", [False, True])
def test_unlabelled_images_are_reported_only_for_the_splits_that_are_taken(tmp_path, by_lists):
    for split in STEMS:
        home = tmp_path if by_lists else tmp_path / "Czech" / split
        write_image(home / f"images/{split}_bare.jpg")
        if split != "test":
            write_voc(home, f"{split}0", ("a", BOX))
        if by_lists:
            write(home / f"{split}.txt", f"{split}_bare.jpg\n{split}0.jpg")

    def reported(path, splits):
        changes = read_dataset(path, splits=splits).load_report.by_reason()
        return sorted(name.removesuffix("_bare.jpg") for name in changes["images left out, no labels found"])

    assert reported(tmp_path, ["train", "val"]) == ["train", "val"]
    assert reported(tmp_path, ["train"]) == ["train"]
    assert reported(tmp_path, FOR_SCORING) == ["val"]
    assert reported(tmp_path, []) == ["test", "train", "val"]
    if by_lists:
        assert reported(tmp_path / "val.txt", FOR_SCORING) == ["val"]


def test_an_unsorted_test_folder_beside_class_folders_is_not_reported_in_training(tmp_path):
    for name in ("train/crack/a", "train/plain/b", "train/c", "test/d"):
        write_image(tmp_path / f"{name}.jpg")
    assert read_class_folders(tmp_path, ["train", "val"]).notes()[1:] == [
        "images left out, in no class's folder: 1 (c.jpg)"
    ]


def test_class_folders_of_several_collections_are_ambiguous_until_listed(tmp_path):
    for country in ("Czech", "Japan"):
        for name in ("train/neg", "train/pos", "val/neg", "val/pos"):
            write_image(tmp_path / "set" / country / name / "a.jpg")
    with pytest.raises(UserError, match="could be Czech and Japan, or neg and pos"):
        read_class_folders(tmp_path / "set")
    train, _ = training_data("model=cnn", "data.train=[set/Czech,set/Japan]", task="classification")
    assert train.box_counts() == {"neg": 2, "pos": 2}
