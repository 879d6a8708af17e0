from types import SimpleNamespace

import pytest

from roaddet.engine.performance import threads


@pytest.fixture
def machine(monkeypatch):
    """Eight cores, of which this process keeps one busy, and a clock that moves only when told to."""
    state = SimpleNamespace(now=0.0, used=0.0, threads=8)

    def wait(seconds, busy_processes):
        state.now += seconds
        state.used += seconds * min(8, busy_processes + 1)

    state.wait = wait
    clock = SimpleNamespace(monotonic=lambda: state.now, process_time=lambda: state.now)
    monkeypatch.setattr(threads, "time", clock)
    monkeypatch.setattr(threads, "os", SimpleNamespace(sched_getaffinity=lambda _: set(range(8))))
    monkeypatch.setattr(
        threads.psutil, "cpu_times", lambda percpu: 8 * [SimpleNamespace(user=state.used / 8, system=0)]
    )
    monkeypatch.setattr(threads.torch, "get_num_threads", lambda: state.threads)
    monkeypatch.setattr(threads.torch, "set_num_threads", lambda count: setattr(state, "threads", count))
    return state


@pytest.mark.parametrize(("enabled", "expected"), [(True, [8, 5, 4, 8, 6]), (False, [8] * 5)])
def test_threads_follow_the_free_cores_down_to_half_and_are_restored(machine, enabled, expected):
    counts = []
    with threads.adaptive_threads(enabled) as adapt:
        for busy_processes in (0, 3, 20, 0, 2):
            machine.wait(3, busy_processes)
            adapt()
            counts.append(machine.threads)
    assert (counts, machine.threads) == (expected, 8)
