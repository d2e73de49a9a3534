"""One API server, with raw JSON: the official client's models are too slow."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3

from reconciler.kube import wire
from reconciler.kube.connection import Connection
from reconciler.kube.refusals import WITHHELD, SeenValues, namespace_in, refusal
from reconciler.model import names
from reconciler.model.errors import Cause, PermanentError, ServiceError, TemporaryError
from reconciler.runtime.breaker import Breaker
from reconciler.runtime.clock import Clock, ServerClock
from reconciler.runtime.network import failure_cause
from reconciler.runtime.retry import retry_after

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
# The API server compresses only large answers, and lists are most of what an idle fleet sends.
_HEADERS = {"User-Agent": names.FIELD_MANAGER, "Accept-Encoding": "gzip"}
_PAGE = 500
_CURE = "Check that it is running, and the network path, firewall and authorised IP ranges."
_NO_ANSWER = {
    Cause.UNTRUSTED_CERTIFICATE: "its certificate is not trusted",
    Cause.TIMEOUT: "it did not answer in time",
    Cause.CONNECTION_FAILED: "the connection could not be made or was lost",
}

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


class _ListMeta(msgspec.Struct):
    next: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[T]):
    metadata: _ListMeta
    items: list[T] | None


class Kube:
    def __init__(
        self, name: str, configure: Callable[[], Connection], forget: Callable[[], None], clock: Clock
    ) -> None:
        """`configure` is called again, after `forget`, when the endpoint or the login stops working."""
        self.name, self.clock = name, clock
        self._configure, self._forget = configure, forget
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._server_clock = ServerClock(clock)
        self._breaker = Breaker(clock, self._known_down)
        self._values = SeenValues()

    @property
    def clock_offset(self) -> float:
        """How far the API server's clock is ahead of ours."""
        return self._server_clock.offset

    @clock_offset.setter
    def clock_offset(self, seconds: float) -> None:
        self._server_clock.offset = seconds

    def now(self) -> float:
        """The time on the API server's clock, which a laptop's may be far from."""
        return self._server_clock.now()

    def reached(self) -> float:
        """A time that the API server's clock has certainly reached. Seals and the wait after them go by this."""
        return self._server_clock.reached()

    def silent_for(self) -> float:
        return self._breaker.silent_for()

    def answers(self) -> bool:
        try:
            self.send("GET", "/version", msgspec.Raw)
        except ServiceError as error:
            return error.status is not None
        return True

    def quotable(self, namespace: str, text: str) -> str:
        """Text from the cluster, unless it holds a value that was read or written in that namespace."""
        return WITHHELD if self._values.appear_in(namespace, text) else text

    def get(self, path: str, shape: type[T]) -> T | None:
        try:
            return self.send("GET", path, shape)
        except PermanentError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, path: str, shape: type[T], *, metadata_only: bool = False, skip_malformed: bool = False, **selectors: str
    ) -> Iterator[T]:
        query = {"limit": str(_PAGE), **{key: value for key, value in selectors.items() if value}}
        if skip_malformed:
            for raw in self.list(path, msgspec.Raw, metadata_only=metadata_only, skip_malformed=False, **selectors):
                with suppress(msgspec.ValidationError):
                    yield msgspec.json.decode(raw, type=shape)
            return
        accept = _METADATA_ONLY if metadata_only else JSON
        while True:
            page: _Page[T] = self.send("GET", path, _Page[shape], query=query, accept=accept)  # type: ignore[valid-type]
            yield from page.items or ()
            if not page.metadata.next:
                return
            query["continue"] = page.metadata.next

    def create(self, path: str, body: Mapping[str, Any], shape: type[T]) -> T:
        return self.send("POST", path, shape, body, query={"fieldManager": names.FIELD_MANAGER})

    def patch(self, path: str, body: Mapping[str, Any], shape: type[T]) -> T:
        return self.send(
            "PATCH", path, shape, body, query={"fieldManager": names.FIELD_MANAGER}, content_type=MERGE_PATCH
        )

    def apply(self, path: str, body: Mapping[str, Any], shape: type[T], manager: str) -> T:
        query = {"fieldManager": manager, "force": "true"}
        return self.send("PATCH", path, shape, body, query=query, content_type=APPLY_PATCH)

    def delete(self, path: str, **query: str) -> None:
        try:
            self.send("DELETE", path, msgspec.Raw, query=query)
        except PermanentError as error:
            if error.status != 404:
                raise

    def send(
        self,
        method: str,
        path: str,
        shape: type[T],
        body: Mapping[str, Any] | None = None,
        *,
        query: Mapping[str, str] | None = None,
        accept: str = JSON,
        content_type: str = JSON,
    ) -> T:
        target = f"{path}?{urlencode(query)}" if query else path
        headers = {"Accept": accept, "Content-Type": content_type, **_HEADERS}
        with self._breaker.call(telling=method == "GET", part=namespace_in(path)):
            status, data, wait = self._exchange(method, target, headers, body)
            if status == 401:
                self._reset()
                status, data, wait = self._exchange(method, target, headers, body)
        if status >= 300:
            raise refusal(self.name, method, path, status, data, wait, self._values)
        try:
            decoded: T = msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError:
            message = f"Cluster {self.name} answered {method} {path} with something that could not be read."
            raise TemporaryError(f"{message} Look for a proxy in the way.") from None
        for each in (decoded.items or ()) if isinstance(decoded, _Page) else [decoded]:
            if isinstance(each, wire.Secret) and each.data:
                self._values.add(each.metadata.namespace, each.data.values())
        return decoded

    def _exchange(
        self, method: str, target: str, headers: dict[str, str], body: Mapping[str, Any] | None
    ) -> tuple[int, bytes, float | None]:
        connection, sent = self._connected(), self.clock.monotonic()
        try:
            response = connection.request(method, target, headers, None if body is None else msgspec.json.encode(body))
            self._server_clock.learn(response.headers.get("Date"), self.clock.monotonic() - sent)
            return response.status, response.data, retry_after(response.headers)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            self._reset()
            why = _NO_ANSWER[failure_cause(error)]
            message = f"Cluster {self.name} is unreachable: {why}. {_CURE}"
            raise TemporaryError(message, cause=Cause.CLUSTER_UNREACHABLE) from None

    def _connected(self) -> Connection:
        with self._lock:
            if self._connection is None:
                self._connection = self._configure()
            return self._connection

    def _reset(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection = None
                self._forget()

    def _known_down(self, wait: float | None) -> TemporaryError:
        message = f"Cluster {self.name} is unreachable: it did not answer in time. {_CURE}"
        return TemporaryError(message, cause=Cause.CLUSTER_UNREACHABLE, retry_after=wait)
