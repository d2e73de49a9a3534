"""Structured logs: one JSON object a line, carrying the id of the run that it belongs to."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("reconciler")

_context: ContextVar[dict[str, object] | None] = ContextVar("log_context", default=None)


@contextmanager
def context(**fields: object) -> Iterator[None]:
    token = _context.set({**(_context.get() or {}), **fields})
    try:
        yield
    finally:
        _context.reset(token)


def event(name: str, level: int = logging.INFO, /, **fields: object) -> None:
    if logger.isEnabledFor(level):
        logger.log(level, "%s", json.dumps({"event": name, **(_context.get() or {}), **fields}, default=str))
