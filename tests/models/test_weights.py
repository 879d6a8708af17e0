import os

import pytest
import torch

from roaddet.core.errors import UserError
from roaddet.models.factory import build_detector
from roaddet.models.weights import load_model, read_metadata, save_weights
from tests.helpers import metadata


@pytest.fixture
def path(tmp_path):
    save_weights(tmp_path / "w.pt", build_detector(metadata(thresholds={"D00": 0.3})))
    return tmp_path / "w.pt"


VERSION_1 = {
    "task": "detection",
    "architecture": "d0",
    "classes": ["D00", "D10", "D20", "D40"],
    "image_size": [128, 128],
    "mean": [0.5, 0.5, 0.5],
    "std": [0.25, 0.25, 0.25],
    "anchors": {"ratios": [[0.5, 2.0], [1.0, 1.0], [2.5, 0.4]], "scale": 3.0},
    "thresholds": {"D00": 0.3},
}


def test_the_layout_of_format_version_3(path):
    """Files written by earlier releases must keep opening: a change here needs a migration."""
    contents = torch.load(path, weights_only=True)
    assert (contents["format"], contents["format_version"]) == ("roaddet", 3)
    added = {
        "viewpoints": [],
        "square_side": None,
        "box_voting": False,
        "training_scale": None,
        "segmentation": [],
        "members": [],
        "rule": None,
        "stacker": [],
        "stages": [],
    }
    assert contents["metadata"] == VERSION_1 | added
    assert contents["state_dict"]["network.class_net.predict.conv_pw.weight"].shape == (36, 64, 1, 1)


def test_the_metadata_is_read_alone_and_a_foreign_file_has_none(path, tmp_path):
    assert read_metadata(path) == load_model(path).metadata
    for is_zip in (True, False):
        torch.save({"weight": torch.ones(2)}, tmp_path / "other.pth", _use_new_zipfile_serialization=is_zip)
        assert read_metadata(tmp_path / "other.pth") is None


@pytest.mark.parametrize("is_zip", [True, False])
def test_no_code_from_a_file_is_run(tmp_path, is_zip):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"format": MakesAFolder()}, tmp_path / "w.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(UserError, match="runs no code"):
        load_model(tmp_path / "w.pt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=99), "format version 99.*Upgrade"),
        (lambda c: c.pop("format"), "not written by roaddet"),
        (lambda c: c["metadata"].update(image_size=[2**20, 128]), "damaged: image_size"),
        (lambda c: c["metadata"].update(architecture="os.system"), "no model called"),
        (lambda c: c["state_dict"].popitem(), "do not fit"),
    ],
)
def test_a_file_that_is_not_as_it_should_be(path, change, message):
    contents = torch.load(path, weights_only=True)
    change(contents)
    torch.save(contents, path)
    with pytest.raises(UserError, match=message):
        load_model(path)


@pytest.mark.parametrize("kept_bytes", [0, 100_000])
def test_a_cut_off_file(path, kept_bytes):
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match=r"w\.pt is damaged"):
        load_model(path)
