"""Runs blocking calls side by side. Each batch has its own threads, so nested batches cannot starve each other."""

import contextvars
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def gather(calls: Sequence[Callable[[], T]], limit: int = 8) -> list[T]:
    """Their results, in order. If any fails, the first failure is raised once the others have finished."""
    if len(calls) <= 1:
        return [call() for call in calls]
    with _started(calls, limit, daemon=threading.current_thread().daemon) as futures:
        wait(futures)
        return [future.result() for future in futures]


def gather_until(calls: Sequence[Callable[[], T]], deadline: float, limit: int = 8) -> list[T | None]:
    """Their results in order, with None for each that is not in by the deadline. For calls that only read."""
    with _started(calls, limit, daemon=True) as futures:
        done, _ = wait(futures, max(deadline - time.time(), 0))
        return [future.result() if future in done else None for future in futures]


@contextmanager
def _started(calls: Sequence[Callable[[], T]], limit: int, *, daemon: bool) -> Iterator[list[Future[T]]]:
    """Not a ThreadPoolExecutor, whose threads would keep a command from exiting while a call hangs."""
    futures: list[Future[T]] = [Future() for _ in calls]
    # The run's id and trace go along.
    jobs = iter([(future, contextvars.copy_context(), call) for future, call in zip(futures, calls, strict=True)])

    def work() -> None:
        for future, context, call in jobs:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(call))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in range(min(len(calls), limit)):
            threading.Thread(target=work, daemon=daemon).start()
        yield futures
    finally:
        # After Ctrl-C or the deadline, what has not begun does not begin.
        for future in futures:
            future.cancel()
