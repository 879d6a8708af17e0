"""A detector family takes its own module, one table row and one YAML file."""

import numpy as np
import pytest
import yaml

import roaddet
from roaddet.cli.help import command_help
from roaddet.config.compose import CONF
from roaddet.config.train import ModelSettings
from roaddet.models.families import COMMON_KEYS, FAMILIES, Family


@pytest.fixture
def toy(conf, scenes):
    FAMILIES.append(Family(("toy",), "tests.extending.toy_family:ToyNetwork"))
    (conf / "model/toy.yaml").write_text("name: toy\nimage_size: 128\npretrained: none\n")
    yield "model=toy", f"data.train={scenes / 'train'}", f"data.val={scenes / 'val'}"
    FAMILIES.pop()


def test_a_new_family_trains_predicts_and_exports(toy, scenes):
    run = roaddet.train(*toy, "trainer.epochs=2", "trainer.device=cpu")
    image = next((scenes / "test/images").iterdir())
    found = roaddet.load(run.weights, runtime="torch").predict(image, 0.001)
    exported = roaddet.load(roaddet.export(weights=run.weights, format="onnx").weights).predict(image, 0.001)
    assert len(found) > 0
    np.testing.assert_allclose(exported.scores[:5], found.scores[:5], atol=1e-4)


def test_a_new_family_is_in_the_help(toy):
    assert "lbp_cascade, toy;" in " ".join(command_help("train").split())


def test_a_new_family_refuses_the_keys_of_others(toy):
    with pytest.raises(roaddet.UserError, match=r"model\.stages does not apply to toy.*model=lbp_cascade"):
        roaddet.train(*toy, "model.stages=3")


def test_each_name_has_its_yaml_file_and_each_key_a_family():
    for name in (name for family in FAMILIES for name in family.names):
        values = yaml.safe_load((CONF / f"model/{name}.yaml").read_text())
        assert values.get("model", values)["name"] == name
    assert {*COMMON_KEYS, *(key for family in FAMILIES for key in family.keys)} == set(
        ModelSettings.model_fields
    )
