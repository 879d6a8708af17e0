"""Tracking a run's progress, by steps or by the clock."""

import time
from collections.abc import Callable

# After the last step: a validation that may run slower than the one before, then saving and exiting.
_VALIDATION_MARGIN = 1.5
_SECONDS_TO_WRAP_UP = 4.0
_MOST_TIME_VALIDATING = 0.06
# Of the time that is left at the first step. Ending late is better than ending untrained.
_MOST_TIME_RESERVED = 0.5


class Budget:
    """Ends a run after `steps`, or in time to be scored within `seconds`, whichever comes first.

    `started` is when the command began by `clock`, less the time that a resumed run had used before.
    """

    def __init__(
        self,
        steps: int | None,
        seconds: float | None,
        started: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.steps = steps
        self.seconds = seconds
        self.validation_seconds = 0.0
        self._started = started
        self._clock = clock
        self._spent_validating = 0.0
        self.begin(0.0)

    def begin(self, progress: float) -> None:
        """Start timing the steps. `progress` is the share of the run that is done already."""
        self._began = self._last_step = self._clock()
        self._first_progress = self._progress = progress

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def progress_after(self, step: int) -> float:
        """Return the progress from 0 to 1, which never falls. Call once after each step."""
        now = self._clock()
        step_seconds, self._last_step = now - self._last_step, now
        if self.steps is not None:
            self._progress = max(self._progress, step / self.steps)
        if self.seconds is not None:
            left = self._seconds_to_train() - step_seconds
            spent, first = now - self._began, self._first_progress
            share = first + (1 - first) * spent / (spent + left) if left > 0 else 1
            self._progress = max(self._progress, share)
        return self._progress

    def seconds_left(self) -> float:
        done = max(self._progress - self._first_progress, 1e-9)
        return (self._clock() - self._began) * (1 - self._progress) / done + self.validation_seconds

    def can_afford_validation(self) -> bool:
        """Whether a validation would neither take much of a timed run's time nor make it late."""
        if self.seconds is None:
            return True
        if self._seconds_to_train() < _VALIDATION_MARGIN * self.validation_seconds:
            return False
        return self._spent_validating <= _MOST_TIME_VALIDATING * (self._clock() - self._began)

    def note_validation(self, seconds: float) -> None:
        self.validation_seconds = seconds
        self._spent_validating += seconds
        self._last_step = self._clock()

    def _seconds_to_train(self) -> float:
        assert self.seconds is not None
        reserved = _VALIDATION_MARGIN * self.validation_seconds + _SECONDS_TO_WRAP_UP
        most = _MOST_TIME_RESERVED * (self.seconds - (self._began - self._started))
        return self.seconds - self.elapsed - min(reserved, most)
