from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.types import RunMode
from hypothesis import example, given
from hypothesis import strategies as st

from roaddet.config.commands import AnchorsSettings
from roaddet.config.compose import CONF, load_settings, own_hydra, to_overrides
from roaddet.config.train import TrainSettings
from roaddet.core.errors import UserError


def train_settings(*arguments, **keywords):
    return load_settings("train", TrainSettings, to_overrides(arguments, keywords))


def test_each_model_has_its_published_size_and_anchor_count():
    models = [train_settings(f"model=d{n}").model for n in range(8)]
    sides = [512, 640, 768, 896, 1024, 1280, 1280, 1536]
    assert [m.square_side for m in models] == sides
    recipes = [train_settings(f"experiment=paper_d{n}").model for n in range(8)]
    assert [m.image_size for m in recipes] == [(side, side) for side in sides]
    assert [m.anchors.count for m in models] == [7, 7, 7, 8, 8, 8, 8, 8]
    assert {m.pretrained for m in [*models, train_settings("model=retinanet_resnet50").model]} == {"coco"}
    assert train_settings("model=retinanet_vgg19").model.pretrained == "imagenet"


@pytest.mark.parametrize("number", range(8))
def test_the_papers_recipes(number):
    settings = train_settings(f"experiment=paper_d{number}")
    assert (settings.model.name, settings.model.loss, settings.data.name) == (
        f"d{number}",
        "focal",
        "rdd2020",
    )
    assert (settings.augment.name, len(settings.augment.policy), settings.augment.scale) == (
        "v1",
        20,
        (0.1, 2),
    )
    assert (settings.optim.name, settings.optim.weight_decay, settings.optim.noise) == (
        "sgd",
        4e-5,
        (0.3, 0.9),
    )
    assert (settings.length, settings.trainer.recipe_batch_size) == ((310, None), 120)
    assert (settings.model.anchors.ratios == "auto") == (number in (5, 6))


def test_the_command_line_beats_a_recipe():
    settings = train_settings("experiment=paper_retinanet", "data=demo", "augment=v3", "trainer.epochs=2")
    assert (settings.model.name, settings.model.pretrained) == ("retinanet_vgg19", "none")
    assert (settings.augment.name, settings.trainer.recipe_batch_size, settings.length) == (
        "v3",
        24,
        (2, None),
    )


def test_roadnet_brings_its_own_defaults_and_other_models_and_the_command_line_keep_theirs():
    def chosen(*arguments):
        settings = train_settings("trainer.minutes=15", *arguments)
        return settings.model.name, settings.optim.name, settings.model.freeze_stem, settings.augment.lighting

    assert chosen() == ("roadnet_n", "muon", "auto", 0.2)
    assert chosen("model=roadnet_l", "optim=adamw", "augment=v1") == ("roadnet_l", "adamw", "auto", 0.2)
    assert chosen("model=d0") == ("d0", "adamw", False, 0)
    assert chosen("experiment=paper_d0") == ("d0", "sgd", False, 0)


def test_the_length_of_a_run():
    assert (train_settings().length, train_settings().long_run_weight) == ((100, None), 1)
    assert train_settings("data=demo").length == (8, None)
    assert train_settings("data=demo", "trainer.epochs=2").length == (2, None)
    assert train_settings("trainer.minutes=15").long_run_weight == 0
    assert train_settings("trainer.minutes=15", "trainer.epochs=300").long_run_weight == 0


def test_keywords_say_the_same_as_arguments():
    assert train_settings(
        model={"name": "d1", "image_size": (256, 384)},
        data={"classes": ["a,b", "7"], "train": Path("x y")},
        seed=3,
    ) == train_settings(
        "model=d1", "model.image_size=[256,384]", "data.classes=['a,b',7]", "data.train=x y", "seed=3"
    )


@given(st.text(" ,=[]{}()'\"\\$:*?#道é.a1", min_size=1).map("d/{}".format))
@example("2024")
@example("d/${oc.env:HOME}")
@example("d/\\${x}\\")
@example("true")
def test_a_path_arrives_as_the_shell_passed_it(path):
    assert load_settings("anchors", AnchorsSettings, to_overrides([f"source={path}"], {})).source == Path(
        path
    )


@pytest.mark.parametrize("text", ["[D00, Block crack,道路,007]", "D00,'Block crack',道路,007"])
def test_class_names_stay_text(text):
    assert train_settings(f"data.classes={text}").data.classes == ("D00", "Block crack", "道路", "007")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("trainer.epoch=3", "no key trainer.epoch. Did you mean trainer.epochs"),
        ("epochs=3", "Did you mean trainer.epochs"),
        ("+trainer.typo=3", "no key trainer.typo"),
        ("model=D0", "no model=D0. Did you mean d0"),
        ("data=.", "Did you mean data.train=."),
        ("model.image_size=600", "model.image_size=600: .*nearest are 576 and 608"),
        ("model.image_size=[512,600]", "nearest are 576 and 608"),
        ("model.image_size=0", "from 128 to 8192"),
        ("model.image_size=512x512", r"\[height,width\]"),
        ("model.image_size=[512,", "Cannot read model.image_size"),
        ("trainer.batch_size=0", "trainer.batch_size=0: should be greater .* or should be 'auto'"),
        ("trainer.minutes=soon", "trainer.minutes=soon: should be a valid number"),
        ("trainer.device=tpu", "auto, cpu, cuda"),
        ("data.classes=[D00,D00]", "each class once"),
        ("data.classes=[D00,", "unmatched bracket"),
        ("augment.scale=[2,1]", "lower end first"),
        ("model.loss=focal", "roadnet_n has no anchors.*model=d0"),
        ("model.anchors.scale=3", "roadnet_n has no anchors.*model=d0"),
        ("model.anchors.count=9", "roadnet_n has no anchors.*model=d0"),
        ("model.pretrained=coco", "no COCO weights.*model=d0"),
        ("data.rename=pothole", "OLD:NEW"),
        ("data.fold=5", "from 0 to 4"),
        ("seed=1,2", "add -m"),
        ("augment=v0,v1", "add -m"),
        ("hydra/launcher=slurm", "only to a sweep"),
        ("d0", "Expected key=value"),
    ],
)
def test_a_mistake_is_named_with_its_fix(argument, message):
    with pytest.raises(UserError, match=message) as error:
        train_settings(argument)
    assert str(error.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        (["data.rename={Block crack:D20, 0: D00}"], {}),
        (["data.rename={'Block crack':D20,0:'D00'}"], {}),
        (["data.rename.Block crack=D20", "+data.rename.0=D00"], {}),
        ([], {"data": {"rename": {"Block crack": "D20", 0: "D00"}}}),
    ],
)
def test_each_way_to_write_a_renaming(arguments, keywords):
    assert train_settings(*arguments, **keywords).data.rename == (("Block crack", "D20"), ("0", "D00"))


def test_the_api_works_inside_another_hydra_program():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        assert train_settings("seed=5").seed == 5
        assert compose("optim/sgd").optim.name == "sgd"


def test_the_classifiers_recipes():
    vote, stack, cnn = (train_settings(f"experiment=paper_{name}") for name in ("vote", "stack", "cnn"))
    assert (vote.model.members, vote.model.combine) == (("cnn", "alexnet", "xception"), "majority")
    assert (vote.length, vote.trainer.recipe_batch_size, vote.optim.lr) == ((100, None), 8, 1e-3)
    assert (stack.model.members, stack.model.learner) == (("mobilenet", "inception_v3", "xception"), "forest")
    assert (cnn.model.network, cnn.length) == ("cnn_large", (40, None))
    alone = train_settings("experiment=paper_stack_networks", "model=xception")
    assert (alone.model.image_size, alone.length, alone.trainer.recipe_batch_size) == (
        (224, 224),
        (10, None),
        32,
    )


def test_a_launcher_that_is_not_installed_gets_the_install_command():
    with pytest.raises(UserError, match=r"pip install .*cluster"), own_hydra() as hydra:
        hydra.compose_config("train", ["hydra/launcher=absent"], run_mode=RunMode.MULTIRUN)
