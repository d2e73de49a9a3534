"""A Function App on the Flex Consumption plan, where nothing in a process can be counted on to last."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import requests

from sandbox.azure.queue_client import QueueError
from sandbox.azure.storage import StorageAccount
from sandbox.functions.host import FunctionHost
from sandbox.processes import Child, free_port, is_listening
from sandbox.wire import Request, Response

_LOOK_EVERY = 0.3


class FlexHost(FunctionHost):
    """Each function has a process of its own, but for the HTTP functions, which share one.

    A process starts cold when it gets a call, or when its queue shows a message: a delayed one does not count. It stops
    after `idle` seconds without work (30 or more in Azure), unless its group is in `always_ready`. A group never has
    more than one process.
    """

    def __init__(
        self,
        directory: Path,
        storage: StorageAccount,
        env: Mapping[str, str] | None = None,
        *,
        idle: float,
        always_ready: Collection[str] = (),
        **options: Any,
    ) -> None:
        self.cold_starts: Counter[str] = Counter()
        self._idle, self._always_ready = idle, always_ready
        self._groups: dict[str, tuple[Child, int]] = {}
        self._calls: Counter[str] = Counter()
        self._last_call: dict[str, float] = {}
        self._indexed = False
        # The one instance that this starts serves only to list the functions.
        super().__init__(directory, storage, env, **options)
        super().kill()
        self._indexed = True
        threading.Thread(target=self._scale, daemon=True).start()

    @property
    def running(self) -> set[str]:
        """The groups that have a process, such as `http` and `function:reconcile`."""
        with self._lifecycle:
            return {group for group, (process, _) in self._groups.items() if process.alive}

    def kill(self, instance: int | None = None) -> None:
        with self._lifecycle:
            super().kill(instance)
            for process, _ in self._groups.values():
                process.kill()

    def handle(self, request: Request) -> Response:
        if not self._indexed:
            return super().handle(request)
        named = request.query.get("functionName") or request.path.partition("/admin/functions/")[2]
        group = self._group_of(named) if named in self.triggers else "http"
        with self._lifecycle:
            self._calls[group] += 1
        try:
            return self._forward(request, self._port_of(group))
        finally:
            with self._lifecycle:
                self._calls[group] -= 1
                self._last_call[group] = time.monotonic()

    def _group_of(self, function: str) -> str:
        return "http" if self.triggers[function]["type"] == "httpTrigger" else f"function:{function}"

    def _port_of(self, group: str) -> int:
        """Starts the group's process if it has none."""
        with self._lifecycle:
            if group not in self.running and not self._stopped.is_set():
                others = {
                    f"AzureWebJobs.{name}.Disabled": "true" for name in self.triggers if self._group_of(name) != group
                }
                port = free_port()
                process = self._launch(group.removeprefix("function:"), port, others)
                self._groups[group], self._last_call[group] = (process, port), time.monotonic()
                self.cold_starts[group] += 1
                process.wait_until(partial(is_listening, port))
            return self._groups[group][1]

    def _scale(self) -> None:
        while not self._stopped.wait(_LOOK_EVERY):
            for group in {*self._always_ready, *self._woken_by_queues()}:
                with suppress(KeyError):  # The host has stopped meanwhile.
                    self._port_of(group)
            for group in self.running.difference(self._always_ready):
                self._stop_if_idle(group)

    def _woken_by_queues(self) -> list[str]:
        client = self._storage.queue_client
        groups = {self.triggers[name]["queueName"]: self._group_of(name) for name in self.functions("queue")}
        asleep = {queue: group for queue, group in groups.items() if group not in self.running}
        try:
            return [asleep[queue] for queue in client.names() if queue in asleep and client.shows_a_message(queue)]
        except QueueError:
            return []

    def _stop_if_idle(self, group: str) -> None:
        with self._lifecycle, suppress(requests.RequestException):
            if self._calls[group] or time.monotonic() - self._last_call[group] < self._idle:
                return
            process, port = self._groups[group]
            query = {"idle": str(self._idle), "code": self.master_key}
            if requests.post(f"http://127.0.0.1:{port}/admin/host/drain", params=query, timeout=30).ok:
                process.kill()
