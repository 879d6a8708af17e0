import numpy as np
import pytest
import torch
from timm.scheduler import CosineLRScheduler

from roaddet.config.trainer import OptimSettings
from roaddet.engine.optim.optimizers import default_lr
from roaddet.engine.optim.schedule import Schedule


def optim(**changes):
    values = {
        "name": "sgd",
        "lr": "auto",
        "momentum": 0.9,
        "weight_decay": 0,
        "warmup_epochs": 0,
        "noise": None,
    }
    return OptimSettings(
        **values | {"warmup_lr": 0, "final_lr": 0, "cooldown": 0, "backbone_lr_factor": 1} | changes
    )


def rates(epochs, steps_per_epoch=1, seed=0, **changes):
    schedule, steps = Schedule(1.0, optim(**changes), steps_per_epoch, seed), epochs * steps_per_epoch
    return np.array([schedule.lr(step, step / steps) for step in range(steps)])


def test_the_papers_cosine_and_cooldown_equal_timms():
    reference = CosineLRScheduler(torch.optim.SGD([torch.zeros(1)], lr=1), t_initial=300, lr_min=1e-5)
    expected = [reference._get_lr(epoch)[0] for epoch in range(310)]
    assert rates(310, final_lr=1e-5, cooldown=10 / 310) == pytest.approx(expected)


def test_warmup_takes_its_epochs_in_a_long_run_and_a_twentieth_of_a_short_one():
    long_run = rates(300, warmup_epochs=3) / rates(300)
    short_run = rates(4, 10, warmup_epochs=3) / rates(4, 10)
    assert long_run[:5] == pytest.approx([0, 1 / 3, 2 / 3, 1, 1])
    assert short_run[:4] == pytest.approx([0, 0.5, 1, 1])


def test_noise_is_one_bounded_factor_an_epoch_inside_its_range():
    factors = (rates(100, 2, noise=(0.3, 0.9)) / rates(100, 2)).reshape(100, 2)
    assert factors[:, 0] == pytest.approx(factors[:, 1])
    assert np.flatnonzero(factors[:, 0] != 1).tolist() == list(range(30, 90))
    assert 0.33 < factors.min() < 0.5 < 1.5 < factors.max() < 1.67
    assert (rates(100, seed=1, noise=(0.3, 0.9)) != rates(100, seed=2, noise=(0.3, 0.9))).sum() == 60


def test_automatic_rates_follow_the_batch():
    assert [default_lr("sgd", batch, True, 1) for batch in (120, 40)] == pytest.approx([0.15, 0.05])
    assert default_lr("adamw", 32, False, 1) == 2 * default_lr("adamw", 8, False, 1)
