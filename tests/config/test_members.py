from pathlib import Path

import pytest

import roaddet
from roaddet.config.compose import load_settings
from roaddet.config.members import member_settings
from roaddet.config.train import TrainSettings


def test_a_member_is_a_preset_or_one_of_timms_names_and_a_file_has_no_settings():
    keys = ["model=vote", "model.members=[xception,resnet10t,a.pt,xception]"]
    members = member_settings(load_settings("train", TrainSettings, keys).model)
    assert {name: each.image_size for name, each in members.items()} == {
        "xception": (299, 299),
        "resnet10t": (224, 224),
    }
    assert members["resnet10t"].network == "resnet10t"


@pytest.mark.parametrize("member", ["d0", "stack"])
def test_a_member_that_is_no_classifying_network_is_refused_before_the_data_is_read(member):
    Path("empty").mkdir()
    with pytest.raises(roaddet.UserError, match=f"{member} is not a network that classifies"):
        roaddet.train("model=vote", f"model.members=[cnn,{member}]", "data.train=empty", "out=run")
    assert not Path("run").exists()
