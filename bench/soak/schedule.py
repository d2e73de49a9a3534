"""Runs a batch's actions at their times."""

import sched
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Schedule:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._timetable = sched.scheduler(time.time)
        self._started: list[Future[object]] = []

    def in_order(self, delay: float, action: Callable[[], object]) -> None:
        """For actions that must not overlap each other."""
        self._timetable.enter(delay, 0, action)

    def aside(self, delay: float, action: Callable[[], object]) -> None:
        """For actions that may be slow."""
        self.in_order(delay, lambda: self._started.append(self._pool.submit(action)))

    def run(self) -> None:
        self._timetable.run()
        while self._started:
            self._started.pop().result()
