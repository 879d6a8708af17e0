import pytest
import torch
from torch import nn

from roaddet.engine.distributed.context import DistributedContext
from roaddet.engine.train_step import TrainStep
from roaddet.models.contract import Loss

ALONE = DistributedContext(torch.device("cpu"))


def step_of_one_weight(clip_norm=None):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    return TrainStep(
        model,
        torch.optim.SGD(model.parameters(), fused=True),
        ema_decay=0.9998,
        clip_norm=clip_norm,
        dist_ctx=ALONE,
    )


def linear_loss(model, micro_batch):
    """A micro-batch is (gradient, normaliser)."""
    return Loss({"only": micro_batch[0] * (model.weight.sum() + 1)}, torch.tensor(float(micro_batch[1])))


def test_pieces_share_one_normaliser_however_unevenly_boxes_fall():
    train_step = step_of_one_weight()
    assert train_step.update([(6, 0), (2, 4)], linear_loss, lr=0.5).read() == {"only": 2}
    assert train_step.model.weight.item() == -1


def test_clipping_applies_to_the_normalised_gradient():
    train_step = step_of_one_weight(clip_norm=3)
    train_step.update([(8, 4)], linear_loss, lr=1)
    train_step.update([(80, 4)], linear_loss, lr=1)
    assert train_step.model.weight.item() == pytest.approx(-2 - 3)


def test_the_average_warms_up():
    train_step = step_of_one_weight()
    for _ in range(100):
        train_step.update([(-1, 1)], linear_loss, lr=1)
    assert 80 < train_step.ema.weight.item() < 90  # without warm-up it would be 1


def test_a_step_that_is_not_finite_changes_nothing():
    model = nn.BatchNorm1d(1)
    train_step = TrainStep(model, torch.optim.SGD(model.parameters(), fused=True), 0.9, None, ALONE)

    def loss_of(model, values):
        return Loss({"only": model(torch.tensor(values)[:, None]).square().sum()}, torch.tensor(1.0))

    assert train_step.update([[1.0, torch.inf]], loss_of, lr=0.1).read() is None
    assert (model.weight.item(), model.running_mean.item(), model.running_var.item()) == (1, 0, 1)
    assert train_step.update([[1.0, 3.0]], loss_of, lr=0.1).read() == pytest.approx({"only": 2}, abs=1e-3)
