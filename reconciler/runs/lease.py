"""A lock across instances that outlives no holder for long.

It saves work, and keeps a cluster's budget exact. Correctness does not rest on it: every write to a cluster is guarded.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconciler.adapters.table import Table
from reconciler.domain.errors import ConflictError, ServiceError

LEASE = 15.0


@contextmanager
def lease(table: Table, key: str) -> Iterator[bool]:
    """Yields whether it was had."""
    etag = _take(table, key)
    if etag is None:
        yield False
        return
    released, held = threading.Event(), etag

    def renew() -> None:
        nonlocal held
        while not released.wait(LEASE / 3):
            with suppress(ServiceError):
                held = table.swap("locks", key, time.time() + LEASE, held)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield True
    finally:
        released.set()
        renewer.join()
        with suppress(ServiceError):
            table.delete("locks", key, held)


def _take(table: Table, key: str) -> str | None:
    with suppress(ConflictError):
        return table.swap("locks", key, time.time() + LEASE, None)
    row = table.get("locks", key)
    with suppress(ConflictError):
        if row is None or row.read(float) < time.time():
            return table.swap("locks", key, time.time() + LEASE, row.etag if row else None)
    return None
