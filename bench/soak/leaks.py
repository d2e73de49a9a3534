"""The judge of leaks: no value, and no plain hash of one, in anything that the reconciler sent or logged."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from bench.soak.estate import Estate
from bench.soak.recording import is_secret_write
from bench.soak.violation import Violation
from sandbox.service import Service
from sandbox.wire import Request

MARK = "soakvalue"
_DIGEST_SHOWN = 12
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{24,}")
_HEX = re.compile(rb"[0-9a-f]{%d,}" % _DIGEST_SHOWN)
_LINE_BREAK = re.compile(rb"\\+n|\n")


class Leaks:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._needles = {MARK.encode(), MARK.encode().hex().encode()}
        self._digests: set[bytes] = set()
        self._lines_seen: set[str] = set()
        self.bytes_read = 0

    def watch_for(self, value: bytes, telling_part: bytes = MARK.encode()) -> None:
        self._needles.add(telling_part)
        for algorithm in ("md5", "sha1", "sha256", "sha512"):
            self._digests.add(hashlib.new(algorithm, value).hexdigest()[:_DIGEST_SHOWN].encode())

    def judge(self) -> Iterator[Violation]:
        """Reads what is new since the last call."""
        for place, text in self._output():
            self.bytes_read += len(text)
            if any(map(self._tells, _unwrapped(text))):
                yield Violation("leak", f"{place}: {text[:300]!r}")

    def _tells(self, text: bytes) -> bool:
        hashed = any(run[:_DIGEST_SHOWN] in self._digests for run in _HEX.findall(text))
        return hashed or any(needle in text for needle in self._needles)

    def _output(self) -> Iterator[tuple[str, bytes]]:
        estate = self._estate
        lines = set(estate.host.logs().splitlines()) - self._lines_seen
        self._lines_seen |= lines
        yield from (("log", line.encode()) for line in lines)
        while estate.responses:
            yield "response", estate.responses.pop()
        for place, service in (("queue", estate.storage.queue), ("table", estate.storage.table)):
            yield from ((place, _sent(each)) for each in _writes(service))
        for proxy in estate.proxies.values():
            for each in _writes(proxy):
                yield "Event" if each.path.endswith("/events") else "annotation", _sent(each)


def _writes(service: Service) -> list[Request]:
    """Empties the log, which would otherwise grow with the soak."""
    requests = service.requests[:]
    del service.requests[: len(requests)]
    return [each for each in requests if each.is_write]


def _sent(request: Request) -> bytes:
    """All but a Secret's data, which is where values belong."""
    body = request.body
    if body and is_secret_write(request):
        body = json.dumps(request.json() | {"data": None}).encode()
    return request.target.encode() + b" " + body


def _unwrapped(text: bytes, depth: int = 3) -> Iterator[bytes]:
    """The text, and what it holds in base64, compressed or not."""
    yield text
    for run in set(_BASE64.findall(_LINE_BREAK.sub(b"", text))) if depth else ():
        if not _HEX.fullmatch(run):
            inner = base64.b64decode((run[:-1] if len(run) % 4 == 1 else run) + b"==")
            with suppress(zlib.error):
                inner = zlib.decompressobj().decompress(inner)
            yield from _unwrapped(inner, depth - 1)
