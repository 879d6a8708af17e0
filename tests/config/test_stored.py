"""The migration of a config.yaml that an earlier release wrote."""

import tarfile
from pathlib import Path

import pytest
import yaml

from roaddet.config.stored import config_text, read_config, split_values
from roaddet.core.errors import UserError
from tests.config.test_compose import train_settings
from tests.helpers import ROOT, write

OLD_CONFIGS = ROOT / "tests/commands/old_configs"
FORMER = ["model.image_size", "model.square_side", "data.undamaged_weight"]
# How the runs of 89d914a behaved. If a default changes, the migration has to set the old value.
BEFORE_THE_KEYS_EXISTED = {
    "model": {"task": "detection", "freeze_stem": False, "network": None, "segmentation": (), "members": ()},
    "data": {"default_epochs": 100, "rare_class_power": 0, "balance": "none", "rename": (), "quality": False}
    | {"fold": None, "val_country": None, "undamaged_weight": 1},
    "augment": {"mosaic": 0, "lighting": 0},
    "trainer": {"compile": False, "largest_cpu_batch": 8},
}


def test_keys_that_did_not_exist_yet_keep_the_behaviour_of_the_time():
    with tarfile.open(ROOT / "tests/released/89d914a.tar.xz") as archive:
        name = next(name for name in archive.getnames() if name.endswith("config.yaml"))
        path = write(Path("config.yaml"), archive.extractfile(name).read().decode())
    values = read_config(path).settings.model_dump()
    for section, expected in BEFORE_THE_KEYS_EXISTED.items():
        assert {key: values[section][key] for key in expected} == expected


def test_a_default_time_becomes_the_runs_length():
    settings, former_defaults = read_config(OLD_CONFIGS / "demo.yaml")
    assert (settings.length, settings.data.default_epochs) == ((None, 3), 8)
    assert (settings.trainer.sync_bn, former_defaults) == ("auto", [*FORMER, "trainer.minutes"])


def test_a_recipe_keeps_its_length_and_its_synchronised_norms():
    settings, former_defaults = read_config(OLD_CONFIGS / "retinanet.yaml")
    assert (settings.length, settings.trainer.sync_bn, former_defaults) == ((2, None), True, FORMER)


@pytest.mark.parametrize(("epochs", "freeze_stem"), [(99, "auto"), (100, False), (None, False)])
def test_a_long_run_goes_on_training_its_stem(epochs, freeze_stem):
    values = yaml.safe_load((OLD_CONFIGS / "retinanet.yaml").read_text())
    values["trainer"]["epochs"], values["model"]["freeze_stem"] = epochs, "auto"
    values["data"]["default_minutes"] = None
    settings, _ = read_config(write(Path("config.yaml"), yaml.dump(values)))
    assert settings.model.freeze_stem == freeze_stem


def test_todays_config_is_read_back_unchanged():
    settings = train_settings("experiment=paper_d0", "trainer.recipe_batch_size=null", "data.rename={a:道}")
    assert read_config(write(Path("config.yaml"), config_text(settings))) == (settings, [])


@pytest.mark.parametrize(
    "text", ["", "[", "[1]", "data: 1\ntrainer: 2", yaml.dump({"data": {}, "trainer": {}})]
)
def test_a_damaged_config_is_named(text):
    with pytest.raises(UserError, match=r"config\.yaml does not hold a run's settings"):
        read_config(write(Path("config.yaml"), text))


@pytest.mark.parametrize(
    ("common", "change", "is_same"),
    [
        ("data.train=a", "data.seed=1", False),
        ("data.train=a", "data.val_fraction=0.2", False),
        ("data.train=a", "data.fraction=0.5", True),
        ("data.train=a", "data.root=b", True),
        ("data.train=a data.val=v", "data.train=b", True),
        ("data.train=a data.val=v", "data.classes=[D00]", False),
        ("data.val_country=Japan", "data.seed=1", True),
        ("data.fold=0", "data.folds=3", False),
        ("data=demo", "data.scenes=50", False),
    ],
)
def test_the_keys_that_decide_the_validation_set(common, change, is_same):
    first, second = (split_values(train_settings(*keys.split())) for keys in (common, f"{common} {change}"))
    assert (first == second) == is_same
