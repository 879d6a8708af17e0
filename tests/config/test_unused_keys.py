"""A key does what it says, or is refused."""

import re

import pytest

import roaddet
from roaddet.config.commands import SCHEMAS
from roaddet.config.compose import load_settings, to_overrides
from roaddet.config.keys import keys_of
from roaddet.config.train import TrainSettings
from roaddet.config.unused_keys import _RULES, _is_among
from roaddet.engine.lifecycle.resume import resolve_settings
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data


def resolved(command, swept=()):
    overrides = to_overrides(command.split(), {})
    return resolve_settings(load_settings("train", TrainSettings, overrides), overrides, frozenset(swept))


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("model=lbp_cascade optim.lr=0.1", "fitted in one go"),
        ("model=lbp_cascade augment=v1", "fitted in one go"),
        ("model=lbp_cascade trainer.epochs=30", "model.stages=10"),
        ("model=lbp_cascade model.pretrained=imagenet", "for model=roadnet_n, model=d0"),
        ("model=stack trainer.epochs=5", "reads each image once"),
        ("model=stack model.drop_path=0.1", "fitted in one go"),
        ("model=vote model.freeze_norms=true", "Train each member"),
        ("model=vote model.members=[a.pt,b.pt] augment.flip=1", "fitted in one go"),
        ("model=d0 model.trees=5", "for model=stack"),
        ("model=d0 model.label_smoothing=0.1", "for model=classifier"),
        ("model=retinanet_vgg19 model.drop_path=0.1", "model=retinanet_resnet50"),
        ("model=cnn model.drop_path=0.1", "no residual branch"),
        ("model=mobilenet model.image_size=32 model.drop_path=0.1", "no residual branch"),
        ("model=cnn model.freeze_norms=true", "no batch norm"),
        ("model=timm model.network=resnet10t model.freeze_stem=true", "have a stem"),
        ("model=cnn challenge=2020", "to a classifier"),
        ("experiment=paper_d0 model.anchors.count=5", "model.anchors.ratios=auto"),
        ("optim.lr=0.01 model.lr_factor=2", "only an `auto` rate"),
        ("data=demo optim.backbone_lr_factor=0.5", "random weights"),
        ("augment.box_only=boxes", "augment=v1"),
        ("data.val=x data.val_fraction=0.2", "gives the validation images"),
        ("data.train=x data.root=y", "only holds the RDD presets"),
        ("data.folds=3", "data.fold=0"),
        ("data=demo data.train=x data.scenes=50", "data.fraction"),
    ],
)
def test_the_last_key_is_refused_with_its_reason(command, reason):
    key = command.split()[-1].partition("=")[0]
    with pytest.raises(roaddet.UserError, match=f"^{key} does not apply .*{re.escape(reason)}"):
        resolved(command)


@pytest.mark.parametrize(
    "command",
    [
        "model=lbp_cascade optim=adamw augment.flip=0.5 trainer.patience=null trainer.workers=2",
        "model=stack trainer.epochs=1 trainer.minutes=5 model.drop_path=0 trainer.cuda_graphs=false",
        "model=vote optim.lr=0.01 trainer.epochs=3",
        "experiment=paper_d0 model=retinanet_vgg19 model.drop_path=0.2",
        "model=timm model.network=resnet10t model.image_size=32 model.drop_path=0.1",
        "data.val=x data.val_fraction=0.1",
    ],
)
def test_defaults_recipes_the_machines_keys_and_keys_that_work_are_taken(command):
    assert resolved(command) == load_settings("train", TrainSettings, to_overrides(command.split(), {}))


def test_a_sweep_excuses_a_key_only_if_another_job_may_use_it(capsys):
    assert resolved("model=lbp_cascade optim.lr=0.1", swept=["model"]).model.name == "lbp_cascade"
    assert "In this job, optim.lr does not apply to lbp_cascade" in capsys.readouterr().out
    failures = roaddet.sweep("model=lbp_cascade", "optim.lr=0.1,0.2").failures
    assert [text.partition(",")[0] for text in failures.values()] == 2 * [
        "optim.lr does not apply to lbp_cascade"
    ]


@pytest.mark.parametrize(
    "command",
    [
        "convert source=x format=coco fps=5",
        "convert source=x format=frames classes=[a]",
        "evaluate truth=x predictions=y half=true",
        "evaluate truth=x predictions=y tta=true",
        "survey weights=x source=y replace=true",
        "survey weights=x source=demo camera.height=2",
        "download archive=x.zip mirror=http://localhost",
    ],
)
def test_the_last_key_of_another_command_is_refused(command):
    verb, *keys = command.split()
    with pytest.raises(roaddet.UserError, match=f"^{keys[-1].partition('=')[0]} does not apply"):
        getattr(roaddet, verb)(*keys)


@pytest.mark.parametrize("command", _RULES)
def test_the_table_names_only_keys_that_exist(command):
    keys = keys_of(SCHEMAS[command])
    patterns = [pattern for rule in _RULES[command] for pattern in rule.keys.split()]
    assert [pattern for pattern in patterns if not any(_is_among(key, pattern) for key in keys)] == []


def test_a_data_sets_own_val_split_wins_over_a_fraction_and_the_run_says_so(scenes, tmp_path, capsys):
    for key, is_said in (("", False), ("data.val_fraction=0.5", True)):
        _, val = load_training_data(
            resolved(f"data.train={scenes} {key}").data, tmp_path, find_task("detection")
        )
        assert (len(val.records), "data.val_fraction is not used" in capsys.readouterr().out) == (4, is_said)
    load_training_data(resolved(f"data.train={scenes} data.seed=1").data, tmp_path, find_task("detection"))
    assert "data.seed does not change the validation images" in capsys.readouterr().out
