from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import roaddet
from roaddet.core.errors import UserError
from roaddet.core.framing import ALL_ROWS, Framing
from roaddet.data.dataset import Dataset
from roaddet.data.reading import read_dataset
from roaddet.data.writing import write_dataset
from roaddet.formats.images import read_image
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights
from roaddet.tasks.detection.framing import best_input_size, fit_framing
from tests.config.test_unused_keys import resolved
from tests.helpers import metadata, record
from tests.windscreen import HIGH_ROAD, LOW_ROAD, drive, viewpoint

SIZE = 512, 512


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    folder, roads = tmp_path_factory.mktemp("drives"), {"low": LOW_ROAD, "high": HIGH_ROAD, "down": None}
    return {name: drive(folder / name, 150, road, SIZE, seed=len(name)) for name, road in roads.items()}


def fitted(records, keys=""):
    return fit_framing(resolved(keys).model, records)


def share_held(framing, records):
    held = []
    for each in records:
        top, bottom = np.multiply(framing.road_rows(read_image(each.path)), each.height)
        held += [top <= box[1] and box[3] <= bottom for box in each.boxes]
    return np.mean(held)


def test_one_camera_gives_its_rows_and_a_wide_input(drives):
    framing = fitted(drives["low"])
    assert framing.image_size == (192, 512)
    (only,) = framing.viewpoints
    assert only.road_rows == pytest.approx((0.58, 0.92), abs=0.01)


@pytest.mark.parametrize("names", ["low", "high", "down", "low high", "low high down"])
def test_whatever_it_was_fitted_on_the_rows_hold_the_damage_of_every_camera(drives, names):
    framing = fitted([each for name in names.split() for each in drives[name][:100]])
    bands = [each for each in framing.viewpoints if each.road_rows != ALL_ROWS]
    assert len(bands) == len(set(names.split()) - {"down"})
    assert [share_held(framing, records[100:]) for records in drives.values()] == [1, 1, 1]


def test_real_cameras_that_see_damage_anywhere_keep_their_whole_frames(real_data, drives):
    china, japan = (read_dataset(real_data / name).records for name in ("china/val", "japan_yolo"))
    assert fitted(china) == fitted(japan) == Framing((384, 384), square_side=384)
    merged = fitted([*drives["low"], *drives["high"], *china[:100]])
    assert merged.image_size[0] < merged.image_size[1]
    assert min(share_held(merged, china[100:]), share_held(merged, japan)) >= 0.99


def test_few_images_do_not_fix_the_rows(drives):
    assert fitted(drives["low"][:30]) == Framing((384, 384), square_side=384)


def test_a_box_in_the_sky_among_hundreds_does_not_widen_the_rows(drives):
    mislabelled = replace(drives["low"][0], boxes=np.array([[10.0, 10, 50, 50]]))
    (only,) = fitted([mislabelled, *drives["low"] * 3]).viewpoints
    assert only.road_rows[0] == pytest.approx(0.59, abs=0.01)


def test_a_given_size_holds_and_needs_viewpoints_only_if_it_is_wider_than_the_images(drives):
    assert fitted(drives["low"], "model.image_size=256") == Framing((256, 256))
    wide = fitted(drives["low"], "model.image_size=[128,256]")
    assert (wide.image_size, len(wide.viewpoints)) == ((128, 256), 1)


def test_fine_tuning_keeps_the_files_viewpoints_and_its_size_unless_another_is_much_better(drives):
    earlier = metadata("roadnet_n", (224, 480), viewpoints=[viewpoint((0.6, 0.8))])
    save_weights(Path("a.pt"), build_detector(earlier))
    assert fitted(drives["down"], "model.pretrained=a.pt") == Framing((352, 352), square_side=352)

    earlier = metadata(
        "roadnet_n", (224, 480), viewpoints=[viewpoint().model_copy(update={"road_rows": (0.7, 0.8)})]
    )
    save_weights(Path("a.pt"), build_detector(earlier))
    few = fitted(drives["low"][:20], "model.pretrained=a.pt")
    assert (few.image_size, len(few.viewpoints), share_held(few, drives["low"][:20])) == ((224, 480), 1, 1)


def test_fine_tuning_on_another_camera_gets_the_whole_square_that_the_file_was_fitted_within(drives):
    earlier = metadata("roadnet_n", (192, 512), viewpoints=[viewpoint()], square_side=448)
    save_weights(Path("a.pt"), build_detector(earlier))
    assert fitted(drives["down"], "model.pretrained=a.pt") == Framing((448, 448), square_side=448)


@pytest.mark.parametrize(
    ("size", "rows", "side", "step", "expected"),
    [
        ((600, 600), ALL_ROWS, 384, 32, (384, 384)),
        ((600, 600), ALL_ROWS, 1536, 128, (1536, 1536)),
        ((1920, 1080), ALL_ROWS, 384, 32, (288, 512)),
        ((1080, 1920), ALL_ROWS, 384, 32, (512, 288)),
        ((600, 600), (0.58, 0.94), 384, 32, (224, 608)),
        ((600, 600), (0.58, 0.94), 512, 128, (256, 640)),
        ((600, 600), (0.58, 0.94), 1536, 128, (640, 1536)),
        ((9000, 100), ALL_ROWS, 128, 32, (128, 128)),
    ],
)
def test_the_input_has_the_shape_of_the_road(size, rows, side, step, expected):
    assert best_input_size([record(size=size)], [rows], side, step) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("model.image_size=[224,600]", "multiple of 32; the nearest are 576 and 608"),
        ("model=d0 model.image_size=224", "multiple of 128; the nearest are 128 and 256"),
        ("model=d0 model.square_side=224", "model.square_side=224: a side must be a multiple of 128"),
        ("model=cnn model.image_size=auto", "cnn cannot fit its input"),
        ("model.image_size=256 model.square_side=512", "model.square_side does not apply"),
    ],
)
def test_sizes_that_cannot_work_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        resolved(keys)


@pytest.mark.slow
def test_a_trained_model_and_its_export_find_damage_on_the_road_and_in_other_rows():
    for name, count in (("train", 160), ("val", 20)):
        records = drive(Path("frames", name), count, size=(384, 384), seed=count)
        Path(name).mkdir()
        write_dataset(Dataset(Path("frames", name), records, ("D00",)), Path(name), "yolo", lambda: None)
    keys = "model.pretrained=none", "model.square_side=256", "trainer.epochs=6", "trainer.device=cpu"
    run = roaddet.train(*keys, data={"train": "train", "val": "val"}, out="run")
    assert yaml.safe_load(Path("run/resolved.yaml").read_text())["model.image_size"] == [160, 384]
    assert run.metrics["AP50"] > 0.9

    moved = drive(Path("moved"), 20, HIGH_ROAD, (384, 384))
    for weights in (run.weights, roaddet.export(weights=run.weights, out="exported").weights):
        found = roaddet.load(weights).predict_records(moved)
        errors = [abs(each.boxes[0] - truth.boxes[0]).max() for each, truth in zip(found, moved, strict=True)]
        assert np.median(errors) < 4
