"""Which fast paths a run takes. The GPU here is only a name: the choice needs none."""

from types import SimpleNamespace

import pytest
import torch

from roaddet.config.compose import load_settings
from roaddet.config.train import TrainSettings
from roaddet.core.errors import UserError
from roaddet.engine import build as build
from roaddet.engine.build import plan_execution
from roaddet.engine.performance import memory
from tests.helpers import metadata

GB = 10**9


def context_of(ranks, device="cuda"):
    return SimpleNamespace(
        device=torch.device(device),
        world_size=ranks,
        is_distributed=ranks > 1,
        ranks_on_device=1,
        all_gather=lambda v: [v],
    )


@pytest.fixture
def plan(monkeypatch):
    """An image has 1 GB of activations."""

    def plan(*keys, device="cuda", ranks=1, room=100, batch=8, compiler_problem=None):
        monkeypatch.setattr(memory, "measure_activations", lambda *_: memory.ActivationBytes(GB, GB // 5))
        monkeypatch.setattr(memory, "room_for_activations", lambda *_: room * GB)
        monkeypatch.setattr(build, "compiler_problem", lambda _: compiler_problem)
        detector = SimpleNamespace(metadata=metadata(), blocks=list, device="cpu")
        settings = load_settings("train", TrainSettings, ["model=d0", "trainer.epochs=10", *keys])
        execution = plan_execution(settings, detector, torch.bfloat16, batch, context_of(ranks, device))
        return execution.micro_batches, {name for name, value in vars(execution).items() if value is True}

    return plan


@pytest.mark.parametrize(
    ("keys", "machine", "micro_batches", "means"),
    [
        ([], {}, 1, {"graphs"}),
        ([], {"device": "cpu"}, 1, set()),
        ([], {"room": 11}, 1, set()),
        (["trainer.accumulate=2"], {}, 2, {"graphs"}),
        (["trainer.accumulate=3"], {}, 3, set()),
        (["trainer.gradient_checkpointing=true"], {}, 1, {"checkpointing"}),
        (["trainer.compile=true", "trainer.cuda_graphs=false"], {}, 1, {"compiled"}),
        (["trainer.epochs=100"], {}, 1, {"graphs"}),
        (["trainer.epochs=100"], {"room": 11}, 1, {"autotuned"}),
        (["trainer.epochs=100", "trainer.autotune=false"], {"room": 11}, 1, set()),
        (["trainer.autotune=true"], {}, 1, {"graphs", "autotuned"}),
    ],
)
def test_each_fast_path_is_taken_where_it_is_safe_and_pays(plan, keys, machine, micro_batches, means):
    assert plan(*keys, **machine) == (micro_batches, means)


@pytest.mark.parametrize(
    ("keys", "machine", "means"),
    [
        ([], {"batch": 16}, {"graphs"}),
        ([], {"batch": 15}, {"sync_bn"}),
        ([], {"batch": 16, "room": 6}, {"sync_bn"}),
        ([], {"batch": 4, "device": "cpu"}, set()),
        (["trainer.sync_bn=false"], {"batch": 4}, {"graphs"}),
        (["model.freeze_norms=true"], {"batch": 4}, {"graphs"}),
        (["experiment=paper_d0"], {"batch": 80}, {"sync_bn"}),
        (["experiment=paper_retinanet", "model=retinanet_vgg19"], {"batch": 24}, {"sync_bn"}),
    ],
)
def test_two_gpus_synchronise_norms_for_small_micro_batches_and_in_recipes(plan, keys, machine, means):
    assert plan(*keys, ranks=2, **machine)[1] == means


def test_asking_to_compile_without_a_compiler_is_an_error(plan):
    with pytest.raises(UserError, match=r"trainer\.compile=true.*no C compiler"):
        plan("trainer.compile=true", compiler_problem="no C compiler")
