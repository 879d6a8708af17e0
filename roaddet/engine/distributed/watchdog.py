"""Ending a rank whose job has failed elsewhere.

A rank that waits for a lost machine, or inside NCCL, gets no error. It would hold its GPU for hours.
"""

import os
import sys
import threading
import time
from contextlib import suppress

from torch import distributed as dist

_SECONDS_BETWEEN_BEATS = 1.0
_SECONDS_OF_SILENCE = 30.0
_SECONDS_TO_EXIT_UNAIDED = 8.0
_FAILURE = "failure"


class Watchdog:
    """Counts this rank's heartbeats in `store`, and watches those of the next rank."""

    def __init__(self, store: dist.Store, rank: int, world_size: int) -> None:
        self._store = store
        self._rank, self._watched = rank, (rank + 1) % world_size
        self._failure: str | None = None
        self._heard_at = self._reached_store_at = time.monotonic()
        self._stopped = threading.Event()
        # Two threads, since a call to a store on a lost machine may never return.
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._listen, self._enforce)]
        for thread in self._threads:
            thread.start()

    def report(self, failure: str) -> str:
        """Tell the others of a failure. Returns the job's first one: later ones only follow from it."""
        if self._failure is None:
            with suppress(dist.DistError):
                self._failure = self._store.compare_set(_FAILURE, "", failure).decode()
        self.stop()
        if self._rank == 0:
            time.sleep(2 * _SECONDS_BETWEEN_BEATS)  # the store may live in this process
        return self._failure or failure

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join(_SECONDS_BETWEEN_BEATS)

    def _listen(self) -> None:
        beats = 0
        with suppress(dist.DistError):  # a lost store is silence too
            while not self._stopped.wait(_SECONDS_BETWEEN_BEATS):
                self._store.add(f"beats/{self._rank}", 1)
                self._reached_store_at = time.monotonic()
                if self._store.check([_FAILURE]):
                    self._failure = self._store.get(_FAILURE).decode()
                    return
                if beats != (beats := self._store.add(f"beats/{self._watched}", 0)):
                    self._heard_at = time.monotonic()

    def _enforce(self) -> None:
        # Counted in this thread's own ticks, so that a job that was suspended as a whole can go on.
        silence, heard_at = 0.0, self._heard_at
        while self._failure is None and silence < _SECONDS_OF_SILENCE:
            if self._stopped.wait(_SECONDS_BETWEEN_BEATS):
                return
            silence = silence + _SECONDS_BETWEEN_BEATS if heard_at == self._heard_at else 0
            heard_at = self._heard_at
        if self._failure is None:
            store_is_lost = time.monotonic() - self._reached_store_at > _SECONDS_OF_SILENCE / 2
            silent = "The job's first node" if store_is_lost else f"Rank {self._watched}"
            self._failure = f"{silent} has not answered for {_SECONDS_OF_SILENCE:g} seconds."
            tell = self._store.compare_set
            threading.Thread(target=tell, args=(_FAILURE, "", self._failure), daemon=True).start()
        if not self._stopped.wait(_SECONDS_TO_EXIT_UNAIDED):
            print(f"Error: {self._failure}", file=sys.stderr, flush=True)
            os._exit(1)
