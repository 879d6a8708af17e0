"""Threads for work that releases the GIL, such as decoding images."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from roaddet.core.resources import usable_cores

_MAX_THREADS = 16


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 32, threads: int | None = None
) -> Iterator[Result]:
    """Work like `map` on threads, in order, holding at most `ahead` results that were not yet asked for."""
    with ThreadPoolExecutor(threads or min(usable_cores(), _MAX_THREADS)) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def fork[Item](items: Iterable[Item]) -> tuple[Iterator[Item], Iterator[Item]]:
    """Split an iterator in two. `itertools.tee` would hold on to dozens of the items, which are large."""
    source = iter(items)
    queues: tuple[deque[Item], ...] = deque(), deque()

    def branch(own: deque[Item], other: deque[Item]) -> Iterator[Item]:
        while True:
            if own:
                yield own.popleft()
                continue
            try:
                other.append(next(source))
            except StopIteration:
                return
            yield other[-1]

    return branch(*queues), branch(*reversed(queues))
