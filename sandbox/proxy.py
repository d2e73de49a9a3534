"""A recording, fault-injecting reverse proxy."""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import suppress

import urllib3

from sandbox.service import Service
from sandbox.wire import Request, Response

_PER_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length"}


class Proxy(Service):
    def __init__(
        self, upstream: str, tls: ssl.SSLContext | None = None, upstream_tls: ssl.SSLContext | None = None
    ) -> None:
        self._upstream = urllib3.connection_from_url(
            upstream,
            maxsize=64,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=3600),
            **({"ssl_context": upstream_tls} if upstream_tls else {}),
        )
        self._streams: set[urllib3.BaseHTTPResponse] = set()
        super().__init__(tls)

    def handle(self, request: Request) -> Response | None:
        return self.forward(request, request.headers.items())

    def forward(self, request: Request, headers: Iterable[tuple[str, str]]) -> Response | None:
        try:
            answer = self._upstream.urlopen(
                request.method,
                request.target,
                body=request.body or None,
                headers=urllib3.HTTPHeaderDict([(name, value) for name, value in headers if name not in _PER_HOP]),
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            kept = {name: value for name, value in answer.headers.items() if name.lower() not in _PER_HOP}
            if answer.status == 200 and request.query.get("watch", "").lower() in ("1", "true"):
                return Response(answer.status, headers=kept, stream=self._relay(answer))
            return Response(answer.status, answer.read(decode_content=False), kept)
        except urllib3.exceptions.HTTPError:
            return None

    def stop(self) -> None:
        super().stop()
        for answer in list(self._streams):
            with suppress(OSError, ValueError, RuntimeError):
                answer.shutdown()
        self._upstream.close()

    def _relay(self, answer: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        self._streams.add(answer)
        try:
            with suppress(urllib3.exceptions.HTTPError):
                yield from answer.stream(65536, decode_content=False)
        finally:
            self._streams.discard(answer)
            answer.close()
