from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import roaddet
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.train import TrainSettings
from roaddet.core.boxes import pairwise_iou
from roaddet.data.balance import inverse_frequencies, resampled
from roaddet.data.images.patches import as_patches, read_patch
from roaddet.data.loaders.class_folders import read_class_folders
from roaddet.data.reading import read_dataset
from roaddet.data.synthetic.scene import draw_scene
from roaddet.formats.images import write_jpeg
from roaddet.tasks.classification.patches import patch_groups
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data
from tests.helpers import CLASSES, bright_box_in, record, voc_xml, write, write_clip, write_image


def parts(*arguments):
    settings = load_settings("train", TrainSettings, to_overrides(["model=cnn", *arguments], {}))
    return load_training_data(settings.data, None, find_task("classification"))


def test_a_crop_shows_its_box_with_a_margin_in_an_upright_photo(tmp_path):
    write_image(tmp_path / "a.jpg", (200, 100), (20, 30, 70, 60), orientation=6)
    write(tmp_path / "a.xml", voc_xml(("D00", [40, 20, 70, 70]), size=(100, 200)))
    patch = as_patches(read_dataset(tmp_path)).records[0]
    assert (patch.names, read_patch(patch).shape) == (["D00"], (60, 36, 3))
    assert bright_box_in(read_patch(patch), 137) == [3, 5, 33, 55]


def test_the_real_five_class_task_has_bare_undamaged_patches_and_splits_by_image(real_data):
    source = read_dataset(real_data / "china/val")
    train, val = parts(f"data.train={real_data / 'china/val'}", f"data.classes=[{','.join(CLASSES)}]")
    counts = train.box_counts() + val.box_counts()
    assert [counts[name] for name in CLASSES] == [412, 173, 85, 39]
    assert 200 < counts["undamaged"] <= 300
    assert {patch.path for patch in train.records}.isdisjoint(patch.path for patch in val.records)
    labelled = {each.path: each.boxes for each in source.records}  # repairs too
    for patch in train.records:
        assert (patch.names == ["undamaged"]) != pairwise_iou(patch.boxes, labelled[patch.path]).any()


def test_crops_on_disk_are_the_same_task_and_still_split_by_image(scenes, tmp_path):
    roaddet.convert(source=scenes / "train", format="crops", out="crops")
    assert (
        read_class_folders(tmp_path / "crops").box_counts()
        == as_patches(read_dataset(scenes / "train")).box_counts()
    )
    train, val = ({p.path.name.split("__")[0] for p in part.records} for part in parts("data.train=crops"))
    assert train.isdisjoint(val)
    with pytest.raises(roaddet.UserError, match="overwrite=true"):
        roaddet.convert(source=scenes / "train", format="crops", out="crops")


def test_class_folders_as_people_keep_them(tmp_path):
    for name in (
        "Train/ひび/a.JPG",
        "Train/ひび/more/b.png",
        "Train/ok/a.jpg",
        "valid/ok/c.jpg",
        "Testing/ok/d.jpg",
        "unlabelled/e.jpg",
    ):
        write_image(tmp_path / "set" / name)
    for name in (
        "README.txt",
        "Train/ok/Thumbs.db",
        "Train/ok/._a.jpg",
        "Train/.ipynb_checkpoints/x",
        "a.json",
    ):
        write(tmp_path / "set" / name, "{}")
    train, val = parts("data.train=set", "data.rename={ok:none}")
    assert (train.box_counts(), val.box_counts()) == ({"ひび": 2, "none": 1}, {"none": 1})
    assert train.classes == val.classes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/1.jpg", "a/2.jpg"], "has only the class a"),
        (["a/1.jpg", "b/notes.doc"], r"The class folder .*b holds no image"),
        (["a/1.jpg", "b/drive.mp4"], "convert format=frames"),
        (["1.jpg", "2.jpg"], "neither labels with boxes nor a folder"),
        (["train/a/1.jpg", "train/b/1.jpg", "val/B/1.jpg"], "data.val has the class B.*Did you mean b"),
    ],
)
def test_what_cannot_train_a_classifier_is_explained(tmp_path, files, message):
    for name in files:
        write_image(tmp_path / "set" / name) if name.endswith(".jpg") else write(tmp_path / "set" / name, "")
    with pytest.raises(roaddet.UserError, match=message):
        parts("data.train=set")


def test_copies_share_a_fold_and_a_class_of_nothing_else_cannot_be_validated(tmp_path):
    for number in range(20):
        for name, seed in (("still", 0), ("varied", 1 + number // 2)):
            write_jpeg(tmp_path / f"set/{name}/{number:02}.jpg", draw_scene(np.random.default_rng(seed))[0])
    assert sorted(np.bincount(patch_groups(read_class_folders(tmp_path / "set")))) == [2] * 10 + [20]
    with pytest.raises(roaddet.UserError, match="leaves only varied to validate on"):
        parts("data.train=set")


def test_the_three_remedies_for_imbalance():
    patches = [record((name, [0, 0, 9, 9])) for name in ["D00"] * 6 + ["D20"] * 2]
    assert inverse_frequencies(patches)[[0, 2]] == pytest.approx([2 / 3, 2])
    assert Counter(resampled(patches, "oversample", 0)) == {**dict.fromkeys(range(6), 1), 6: 3, 7: 3}
    assert [patches[n].names[0] for n in set(resampled(patches, "undersample", 0))] == ["D00"] * 2 + [
        "D20"
    ] * 2


def test_frames_come_at_their_rate_and_a_standstill_gives_one(tmp_path):
    views = [draw_scene(np.random.default_rng(seed))[0] for seed in range(4)]
    pictures = [views[0]] * 5 + [views[1]] * 20 + [views[2]] * 2 + [views[3]] * 3
    write_clip(tmp_path / "clips/crack/a.mp4", pictures, range(30), Fraction(1, 10))
    result = roaddet.convert(source="clips", format="frames", fps=2)
    assert sorted(path.name for path in result.out.glob("crack/*")) == [
        f"a.mp4-{n:06}.jpg" for n in (0, 5, 25)
    ]
