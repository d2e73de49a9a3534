"""Runs blocking calls side by side."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def gather(calls: Sequence[Callable[[], T]], limit: int = 8) -> list[T]:
    """Their results, in order. If any fails, the first failure is raised once the others have finished.

    Each call has a pool of its own, so nested calls cannot starve each other. The run's id and trace go along.
    """
    if len(calls) <= 1:
        return [call() for call in calls]
    pool = ThreadPoolExecutor(min(len(calls), limit))
    try:
        futures = [pool.submit(contextvars.copy_context().run, call) for call in calls]
        for future in futures:
            future.exception()
        return [future.result() for future in futures]
    finally:
        # On Ctrl-C, what has not begun does not begin.
        pool.shutdown(wait=False, cancel_futures=True)
