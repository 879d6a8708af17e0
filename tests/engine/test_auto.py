"""What each `auto` becomes. The GPU here is only a name: the choice needs none."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml

import roaddet
from roaddet.config.stored import defining_values, read_config
from roaddet.core.framing import Framing
from roaddet.engine.auto import resolve_auto
from roaddet.engine.lifecycle.run_folder import RunFolder
from roaddet.tasks.contract import find_task
from roaddet.tasks.training_data import load_training_data
from tests.config.test_compose import train_settings


def resolve(*keys, images=1000, ranks=1, device="cpu", cores=16, batch_size=None):
    dist_ctx = SimpleNamespace(device=torch.device(device), world_size=ranks, local_world_size=ranks)
    settings = train_settings("trainer.precision=fp32", "data.cache_gb=1", *keys)
    return resolve_auto(
        settings, SimpleNamespace(records=range(images)), Framing((128, 128)), dist_ctx, cores, batch_size
    )


@pytest.mark.parametrize(
    ("keys", "images", "ranks", "device", "batch", "lr"),
    [
        ([], 20_000, 1, "cuda", 32, 0.004),
        ([], 20_000, 4, "cuda", 128, 0.008),
        ([], 1200, 8, "cuda", 128, 0.008),
        ([], 50, 8, "cuda", 48, 0.002 * 6**0.5),
        ([], 20_000, 2, "cpu", 8, 0.002),
        (["trainer.batch_size=32"], 20_000, 4, "cuda", 32, 0.004),
        (["experiment=paper_d0"], 20_000, 8, "cuda", 120, 0.15),
    ],
)
def test_each_gpu_keeps_its_batch_and_the_rate_follows(keys, images, ranks, device, batch, lr):
    settings = resolve("model=d0", *keys, images=images, ranks=ranks, device=device)
    assert (settings.trainer.batch_size, settings.optim.lr) == (batch, pytest.approx(lr))


def test_a_resumed_run_keeps_its_batch_and_a_given_value_stays():
    settings = resolve("model=d0", ranks=8, device="cuda", batch_size=8)
    assert (settings.trainer.batch_size, settings.optim.lr, settings.trainer.workers) == (8, 0.002, 8)
    assert resolve("optim.lr=0.3", "model.lr_factor=0.1").optim.lr == 0.3


def test_a_stem_is_frozen_if_it_is_pretrained():
    keys = "trainer.minutes=15", "trainer.epochs=300", "model.pretrained=none"
    assert [resolve(key).model.freeze_stem for key in keys] == [True, True, False]


def test_the_defaults_move_smoothly_from_a_short_run_to_a_long_one():
    def chosen(length):
        settings = resolve(length, "trainer.batch_size=8")
        return [1000 * settings.optim.lr, settings.model.drop_path, *settings.augment.scale]

    assert chosen("trainer.minutes=15") == pytest.approx([4, 0, 0.8, 1.25])
    assert chosen("trainer.epochs=20") == pytest.approx([4, 0, 0.8, 1.25])
    assert chosen(f"trainer.minutes={180 / 5**0.5}") == pytest.approx([8**0.5, 0.1, 0.65, 1.425])
    assert chosen("trainer.epochs=99") == pytest.approx(chosen("trainer.epochs=100"), rel=0.01)
    assert chosen("trainer.minutes=600") == chosen("trainer.epochs=100") == [2, 0.2, 0.5, 1.6]


def test_stochastic_depth_is_only_for_the_families_that_were_tuned_with_it():
    models = "roadnet_n", "d0", "retinanet_resnet50", "ssd_mobilenet"
    assert [resolve(f"model={model}").model.drop_path for model in models] == [0.2, 0.2, 0, 0]
    assert resolve("experiment=paper_retinanet").model.drop_path == 0


def test_the_folder_records_every_auto_and_the_config_keeps_them(tiny_run):
    given = defining_values(read_config(tiny_run.out / "config.yaml").settings)
    used = yaml.safe_load((tiny_run.out / "resolved.yaml").read_text())
    assert set(used) == {key for key, value in given.items() if value == "auto"} | {"validation_digest"}
    assert "auto" not in used.values()
    assert (used["augment.scale"], used["trainer.accumulate"]) == ([0.8, 1.25], 1)
    anchors = roaddet.load(tiny_run.weights).metadata.anchors
    assert used["model.anchors.ratios"] == [list(pair) for pair in anchors.ratios]


def test_runs_are_ranked_together_if_their_validation_images_are_the_same(tiny_run, scenes):
    def add(name, keys, has_digest=True):
        settings = train_settings(*keys.split())
        folder = RunFolder(Path("runs", name), settings)
        folder.prepare()
        shutil.copy(tiny_run.out / "metrics.json", folder.path)
        if has_digest:
            folder.write_resolved(
                load_training_data(settings.data, folder.path, find_task("detection"))[1], {}
            )

    add("whole", f"data.train={scenes}")
    add("reseeded", f"data.train={scenes} data.seed=1")
    add("apart", f"data.train={scenes}/train data.val={scenes}/val")
    add("released", f"data.train={scenes} optim.lr=0.1", has_digest=False)
    add("other", f"data.train={scenes}/train data.val={scenes}/test")
    val_sets = {row["folders"]: row["val_set"] for row in roaddet.compare(runs="runs").rows}
    assert val_sets == {"whole": 1, "reseeded": 1, "apart": 1, "released": 1, "other": 2}
