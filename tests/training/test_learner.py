import pytest
import torch
from torch import nn

from roaddet.models.contract import Loss
from roaddet.training.learner import Learner
from roaddet.training.team import Team

ALONE = Team(torch.device("cpu"))


def learner_of_one_weight(clip_norm=None):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    return Learner(
        model,
        torch.optim.SGD(model.parameters(), fused=True),
        ema_decay=0.9998,
        clip_norm=clip_norm,
        team=ALONE,
    )


def linear_loss(model, piece):
    """A piece is (gradient, normaliser)."""
    return Loss({"only": piece[0] * (model.weight.sum() + 1)}, torch.tensor(float(piece[1])))


def test_pieces_share_one_normaliser_however_unevenly_boxes_fall():
    learner = learner_of_one_weight()
    assert learner.update([(6, 0), (2, 4)], linear_loss, lr=0.5).read() == {"only": 2}
    assert learner.model.weight.item() == -1


def test_clipping_applies_to_the_normalised_gradient():
    learner = learner_of_one_weight(clip_norm=3)
    learner.update([(8, 4)], linear_loss, lr=1)
    learner.update([(80, 4)], linear_loss, lr=1)
    assert learner.model.weight.item() == pytest.approx(-2 - 3)


def test_the_average_warms_up():
    learner = learner_of_one_weight()
    for _ in range(100):
        learner.update([(-1, 1)], linear_loss, lr=1)
    assert 80 < learner.average.weight.item() < 90  # without warm-up it would be 1


def test_a_step_that_is_not_finite_changes_nothing():
    model = nn.BatchNorm1d(1)
    learner = Learner(model, torch.optim.SGD(model.parameters(), fused=True), 0.9, None, ALONE)

    def loss_of(model, values):
        return Loss({"only": model(torch.tensor(values)[:, None]).square().sum()}, torch.tensor(1.0))

    assert learner.update([[1.0, torch.inf]], loss_of, lr=0.1).read() is None
    assert (model.weight.item(), model.running_mean.item(), model.running_var.item()) == (1, 0, 1)
    assert learner.update([[1.0, 3.0]], loss_of, lr=0.1).read() == pytest.approx({"only": 2}, abs=1e-3)
