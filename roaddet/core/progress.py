"""A progress bar on a terminal, and a plain line now and then anywhere else."""

import time
from datetime import timedelta
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from roaddet.core.console import console, log

_SECONDS_BETWEEN_LINES = 30


class ProgressBar:
    """Shows progress. Call `advance` for each of `total` items, or `show` with the share that is done."""

    def __init__(self, title: str, total: int | None = 1) -> None:
        self._title = title
        self._total = total
        self._done = 0
        self._started = self._last_line = time.monotonic()
        self._bar = Progress(
            TextColumn(title, markup=False),
            BarColumn(20),
            TaskProgressColumn() if total else "",
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def advance(self) -> None:
        self._done += 1
        status = f"{self._done:,} done"
        if self._total is None:  # not known beforehand
            self._draw(0, status)
        else:
            seconds_left = (time.monotonic() - self._started) / self._done * (self._total - self._done)
            self.show(min(1, self._done / self._total), seconds_left, status)

    def show(self, share: float, seconds_left: float, status: str) -> None:
        self._draw(share, f"{clock(seconds_left)} left, {status}")

    def _draw(self, share: float, text: str) -> None:
        if console.is_terminal:
            self._bar.update(self._task, completed=share, description=text)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log(f"{self._title} {share:.0%}, {text}" if self._total else f"{self._title}, {text}")


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(0, seconds))))
