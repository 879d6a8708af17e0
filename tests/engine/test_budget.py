from types import SimpleNamespace

import pytest

from roaddet.engine import task_runner
from roaddet.engine.budget import Budget


def simulate(steps, seconds, already_spent=10, progress=0.0, step_seconds=1, validation_seconds=20):
    """A run with epochs of 50 steps on a made-up clock. Returns its progress values, end and validations."""
    now = [float(already_spent)]
    budget = Budget(steps, seconds, started=0, clock=lambda: now[0])
    budget.validation_seconds = validation_seconds
    budget.begin(progress)
    values, validations = [progress], 0
    while values[-1] < 1:
        now[0] += step_seconds
        values.append(budget.progress_after(len(values)))
        if values[-1] >= 1 or (len(values) % 50 == 0 and budget.can_afford_validation()):
            now[0] += validation_seconds
            budget.note_validation(validation_seconds)
            validations += 1
    return values, now[0], validations


def test_a_run_of_steps_ignores_the_clock():
    assert simulate(4, None)[0] == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("step_seconds", [0.1, 1, 45])
def test_a_timed_run_is_scored_within_its_time_and_uses_nearly_all_of_it(step_seconds):
    values, end, validations = simulate(None, 900, step_seconds=step_seconds)
    assert 880 - 2 * step_seconds < end < 900
    assert values == sorted(values)
    assert values[len(values) // 2] == pytest.approx(0.5, abs=0.06)
    assert validations <= 4


def test_of_two_limits_the_nearer_one_ends_the_run():
    assert len(simulate(30, 900)[0]) == 31
    assert simulate(10_000, 900)[1] < 900


def test_a_resumed_run_gets_the_time_that_is_left():
    values, end, _ = simulate(None, 900, already_spent=600, progress=0.6)
    assert (values[1], end) == (pytest.approx(0.6, abs=0.01), pytest.approx(890, abs=10))


def test_a_wild_estimate_of_validation_leaves_half_of_the_time_to_train():
    values, _, _ = simulate(None, 90, validation_seconds=500)
    assert len(values) - 1 == 39


def test_one_slow_batch_does_not_spoil_the_estimate(monkeypatch):
    now, seconds = [0.0], iter([3, 0.05, 0.3, 0.05, 0.05, 0.05, 0.05])
    monkeypatch.setattr(task_runner, "time", SimpleNamespace(monotonic=lambda: now[-1]))
    task = SimpleNamespace(predict_records=lambda *_: now.append(now[-1] + next(seconds)))
    assert task_runner.estimate_prediction_seconds(
        task, SimpleNamespace(batch_size=2), range(300)
    ) == pytest.approx(7.5)
