import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

import roaddet
from roaddet.baselines.lbp_cascade import _read_patterns
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.train import TrainSettings
from roaddet.core.framing import Framing
from roaddet.data.audit.split_findings import compare_splits
from roaddet.data.dataset import Dataset
from roaddet.data.images.pixels import PixelStore
from roaddet.formats import voc
from roaddet.formats.images import read_image, write_jpeg
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data
from tests.helpers import CLASSES, metadata, record, write, write_voc

BOX, NAME = [10, 20, 60, 70], "<script>$a^$"


@pytest.fixture
def roads(tmp_path):
    """Twelve synthetic textures, of which train/0 is blurred, train/1 blank, and val/9 a copy of train/2."""
    rng = np.random.default_rng(0)
    for number in range(12):
        layers = (cv2.resize(rng.normal(0, 22, (side, side)), (192, 192)) for side in (8, 24, 96))
        picture = np.dstack([(128 + sum(layers)).clip(0, 255).astype(np.uint8)] * 3)
        picture = {0: cv2.GaussianBlur(picture, (0, 0), 2.5), 1: picture * 0 + 90}.get(number, picture)
        path = tmp_path / "roads" / ("train" if number < 9 else "val") / f"{number}.jpg"
        write_jpeg(path, picture)
        voc.write(path.with_suffix(".xml"), record((NAME, BOX), size=(192, 192), classes=(NAME,)))
    shutil.copy(tmp_path / "roads/train/2.jpg", tmp_path / "roads/val/9.jpg")
    return tmp_path / "roads"


def test_each_planted_fault_is_found_and_nothing_else(roads):
    write(roads / "train/3.xml", "<annotation><obj")
    write(roads / "train/4.jpg", (roads / "train/4.jpg").read_bytes()[:2000])
    write(roads / "train/5.jpg", b"")
    twice = record((NAME, BOX), (NAME, BOX), (NAME, [50, 50, 20, 20]), size=(192, 192), classes=(NAME,))
    voc.write(roads / "train/6.xml", twice)
    before = {path: path.read_bytes() for path in roads.rglob("*.*")}

    result = roaddet.audit(source=roads)
    found = json.loads((result.out / "audit.json").read_text())
    assert [name for name in ("3.xml", "4.jpg", "5.jpg") if name in str(found["unreadable"])] == [
        "3.xml",
        "4.jpg",
        "5.jpg",
    ]
    assert len(found["unreadable"]) == 3
    assert found["changes"] == {"boxes dropped, reversed or without area": {"count": 1, "files": ["6.xml"]}}
    assert found["duplicate_boxes"] == [{"image": "train/6.jpg", "box": BOX, "labels": [NAME, NAME]}]
    assert found["near_duplicates"] == [["train/2.jpg", "val/9.jpg"]]
    assert found["leaks"] == [{"image": "val/9.jpg", "train": "train/2.jpg", "likeness": 1}]
    assert {each["image"]: each["action"] for each in found["quality"]["poor"]} == {
        "train/0.jpg": "restore",
        "train/1.jpg": "drop",
    }
    assert found["classes"] == {NAME: {"boxes": 11, "images": 10, "median_size": [50, 50]}}
    page = (result.out / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="') == page.count('src="data:image/') > 10
    assert {path: path.read_bytes() for path in roads.rglob("*.*")} == before


def test_the_splits_are_compared(tmp_path):
    for number in range(30):
        write_voc(tmp_path / "roads/train", f"a{number}", ("crack", BOX), *[("hole", BOX)] * (number < 3))
        write_voc(tmp_path / "roads/valid", f"b{number}", *[("crack", BOX)] * 2 * (number < 10))
    write_voc(tmp_path / "roads/testing", "c")
    result = roaddet.audit(source="roads")
    assert {name: list(split.values()) for name, split in result.findings["splits"].items()} == {
        "train": [30, 0, 0, 33, {"crack": 30, "hole": 3}],
        "val": [30, 20, 2 / 3, 20, {"crack": 20, "hole": 0}],
        "test": [1, 1, 1, 0, {"crack": 0, "hole": 0}],
    }
    messages = [warning["message"] for warning in result.findings["split_warnings"]]
    assert messages == [
        "test has no box in its 1 image, so it may be unlabelled.",
        "val is unlike train: 67% of its images have no damage, against 0%.",
        "Too rare to score, with under 20 boxes in val: hole (0).",
    ]
    assert all(message in (result.out / "report.html").read_text() for message in messages)


def test_splits_differ_in_classes_and_sizes_but_not_by_chance():
    def messages(train, val):
        splits = dict.fromkeys(train, frozenset({"train"})) | dict.fromkeys(val, frozenset({"val"}))
        warnings = compare_splits(Dataset(Path(), train + val, CLASSES), splits, 1)["split_warnings"]
        return [each["message"].partition(": ")[2] for each in warnings if each["kind"] == "unlike"]

    train = [record((CLASSES[number % 2], [0, 0, 60, 60])) for number in range(40)]
    assert messages(train, [record(("D00", [0, 0, 60, 60])) for _ in range(3)]) == []
    assert messages(train, [record(("D20", [0, 0, 90, 90]), size=(300, 300)) for _ in range(5)]) == [
        "train has no box of D20.",
        "100% of its images are 300 x 300 px, against 0%.",
        "100% of its damaged images have D20, against 0%.",
        "its median box spans 30% of the image, against 10%.",
    ]


def test_the_cascade_learns_from_restored_images(roads):
    train, _ = training_data(roads, "data.train=roads", "data.quality=true")
    about = metadata("lbp_cascade", (256, 256), anchors=None)
    plain, restored = (_read_patterns(train.records[:2], about, r) for r in ({}, train.restorations))
    assert [np.array_equal(*pair) for pair in zip(plain, restored, strict=True)] == [False, True]


def test_leaks_into_a_validation_set_of_any_name(roads):
    (roads / "val").rename(roads / "may")
    (roads / "train").rename(roads / "april")
    assert roaddet.audit(source=roads).findings["leaks"] == []
    (leak,) = roaddet.audit(source=roads / "april", val=roads / "may").findings["leaks"]
    assert (leak["image"], leak["train"]) == ("may/9.jpg", "april/2.jpg")


def test_the_suggested_training_keeps_the_splits_apart(scenes, capsys):
    roaddet.audit(source=scenes)
    assert capsys.readouterr().out.endswith(f"data.train={scenes}\n")


def test_a_model_that_sees_nothing_doubts_every_label(scenes, tiny_run):
    found = roaddet.audit(source=scenes / "val", weights=tiny_run.weights).findings
    assert [each["kind"] for each in found["suspect_labels"]] == ["unseen"] * found["boxes"]


def training_data(tmp_path, *keys):
    return load_training_data(
        load_settings("train", TrainSettings, to_overrides(keys, {})).data, tmp_path, find_task("detection")
    )


def test_quality_control_restores_and_drops_training_images_only(roads, tmp_path):
    shutil.copy(roads / "train/1.jpg", roads / "val/10.jpg")
    train, val = training_data(tmp_path, "data.train=roads/train", "data.val=roads/val", "data.quality=true")
    assert ([r.name for r in train.records][:2], len(val.records), val.restorations) == (
        ["0.jpg", "2.jpg"],
        3,
        {},
    )
    store = PixelStore(train.records, Framing((256, 256)), restorations=train.restorations)
    assert (
        cv2.Laplacian(store[0], cv2.CV_32F).std()
        > 1.3 * cv2.Laplacian(read_image(roads / "train/0.jpg"), cv2.CV_32F).std()
    )
    assert np.array_equal(store[1], read_image(roads / "train/2.jpg"))


@pytest.mark.parametrize("number", range(3))
def test_no_fold_splits_two_copies(roads, tmp_path, number):
    keys = (
        "data.train=[roads/train,roads/val]",
        "data.folds=3",
        f"data.fold={number}",
        f"data.rename={{'{NAME}':x}}",
    )
    train, val = training_data(tmp_path, *keys)
    assert (len(train.records), len(val.records), val.classes) == (8, 4, ("x",))
    assert len({"train/2.jpg", "val/9.jpg"} & {r.name for r in val.records}) in (0, 2)


def test_a_data_yaml_brings_its_own_validation_part(roads, tmp_path):
    roaddet.convert(source=roads, format="yolo", out="yolo")
    assert [len(part.records) for part in training_data(tmp_path, "data.train=yolo/data.yaml")] == [9, 3]


@pytest.mark.slow
def test_the_ablation_runs_three_arms_that_compare_tells_apart(roads):
    keys = "model.pretrained=none", "model.image_size=128", "trainer.epochs=1", "data.train=roads", "out=arms"
    runs = roaddet.sweep("experiment=quality_ablation", *keys).runs
    configs = [yaml.safe_load((run / "config.yaml").read_text()) for run in runs]
    assert [(c["augment"]["flip"], c["data"]["quality"]) for c in configs] == [
        (0.5, False),
        (0, False),
        (0.5, True),
    ]
    assert (roaddet.compare(runs="arms").out / "comparison.csv").read_text().count("\n") == 4


def test_folds_of_a_data_yaml_take_in_its_validation_part(roads, tmp_path):
    roaddet.convert(source=roads, format="yolo", out="yolo")
    parts = training_data(tmp_path, "data.train=yolo/data.yaml", "data.fold=0", "data.folds=3")
    assert [len(part.records) for part in parts] == [8, 4]
