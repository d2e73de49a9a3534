"""Delayed, de-duplicated work for a few threads."""

import heapq
import itertools
import threading
import time
import traceback
from collections.abc import Callable, Hashable

import urllib3

from sandbox.cluster.client import ApiError

Task = Callable[[], object]


class WorkQueue:
    """A key is pending at most once, at the earliest time asked for, and never runs in two threads at once."""

    def __init__(self, threads: int) -> None:
        self.crashes: list[str] = []
        self._pending: dict[Hashable, tuple[float, Task]] = {}
        self._heap: list[tuple[float, int, Hashable]] = []
        self._running: set[Hashable] = set()
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._stopped = False
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def add(self, key: Hashable, task: Task, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if key not in self._pending or due < self._pending[key][0]:
                self._pending[key] = (due, task)
                heapq.heappush(self._heap, (due, next(self._order), key))
                self._changed.notify()

    def cancel(self, key: Hashable) -> None:
        with self._changed:
            self._pending.pop(key, None)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _take(self) -> tuple[Hashable, Task] | None:
        with self._changed:
            while not self._stopped:
                wait = self._heap[0][0] - time.monotonic() if self._heap else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                due, _, key = heapq.heappop(self._heap)
                if key in self._pending and self._pending[key][0] == due and key not in self._running:
                    self._running.add(key)
                    # Another thread must take over the timer while this one works.
                    self._changed.notify()
                    return key, self._pending.pop(key)[1]
            return None

    def _work(self) -> None:
        while taken := self._take():
            key, task = taken
            try:
                task()
            except (ApiError, urllib3.exceptions.HTTPError):
                self.add(key, task, 0.2)
            except Exception:
                self.crashes.append(traceback.format_exc())
                traceback.print_exc()
            with self._changed:
                self._running.discard(key)
                if key in self._pending:
                    heapq.heappush(self._heap, (self._pending[key][0], next(self._order), key))
