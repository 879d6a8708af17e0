"""Which fast paths a run takes. The GPU here is only a name: the choice needs none."""

from types import SimpleNamespace

import pytest
import torch

from roaddet.core.errors import UserError
from roaddet.training import memory
from roaddet.workflows import first_learner
from roaddet.workflows.config import load_settings
from roaddet.workflows.first_learner import Execution, plan_execution
from roaddet.workflows.train_settings import TrainSettings
from tests.helpers import metadata


@pytest.fixture
def plan(monkeypatch):
    def plan(*keys, device="cuda", ranks=1, room=10_000, compiler_problem=None):
        monkeypatch.setattr(memory, "measure_activations", lambda *_: memory.ActivationBytes(100, 20))
        monkeypatch.setattr(memory, "room_for_activations", lambda *_: room)
        monkeypatch.setattr(first_learner, "compiler_problem", lambda _: compiler_problem)
        team = SimpleNamespace(
            device=torch.device(device), size=ranks, on_this_device=1, gather=lambda v: [v]
        )
        detector = SimpleNamespace(metadata=metadata(), segments=list, device="cpu")
        settings = load_settings("train", TrainSettings, ["model=d0", "trainer.epochs=10", *keys])
        return plan_execution(settings, detector, torch.bfloat16, 8, team)

    return plan


@pytest.mark.parametrize(
    ("keys", "machine", "expected"),
    [
        ([], {}, (1, False, False, True)),
        (["trainer.accumulate=2"], {}, (2, False, False, False)),
        (["trainer.gradient_checkpointing=true"], {}, (1, True, False, False)),
        (["trainer.compile=true", "trainer.cuda_graphs=false"], {}, (1, False, True, False)),
        ([], {"room": 1500}, (1, False, False, False)),
        ([], {"ranks": 2}, (1, False, False, False)),
        (["trainer.sync_bn=false"], {"ranks": 2}, (1, False, False, True)),
        ([], {"device": "cpu"}, (1, False, False, False)),
        (["trainer.epochs=300"], {}, (1, False, False, True, False)),
        (["trainer.epochs=300"], {"room": 1500}, (1, False, False, False, True)),
        (["trainer.epochs=300", "trainer.autotune=false"], {"room": 1500}, (1, False, False, False, False)),
        (["trainer.autotune=true"], {}, (1, False, False, True, True)),
        (["trainer.epochs=300"], {"device": "cpu"}, (1, False, False, False, False)),
    ],
)
def test_each_fast_path_is_taken_where_it_is_safe_and_pays(plan, keys, machine, expected):
    assert plan(*keys, **machine) == Execution(*expected)


def test_asking_to_compile_without_a_compiler_is_an_error(plan):
    with pytest.raises(UserError, match=r"trainer\.compile=true.*no C compiler"):
        plan("trainer.compile=true", compiler_problem="no C compiler")
