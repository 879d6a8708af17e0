"""The signals that ask a run to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Slurm warns of pre-emption and of the time limit with SIGTERM, or with the user signal that a job asks for.
STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
)


@contextmanager
def handling(handler: Callable[[int], None]) -> Iterator[None]:
    """Send the stop signals to `handler`. Only the main thread can; elsewhere this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {n: signal.signal(n, lambda number, _: handler(number)) for n in STOP_SIGNALS if is_main}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


class StopRequest:
    """A handler that notes the signal in `received`. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.received = 0

    def __call__(self, number: int) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number
