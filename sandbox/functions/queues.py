"""The queue trigger: polling, leases, retries and the poison queue, by the real host's rules."""

import base64
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from azure.functions.meta import Datum

from sandbox.azure.queue_client import Message, QueueClient, QueueError
from sandbox.functions.app import App, Function, InvocationError, log

_SHORTEST_POLL = 0.1


class QueueListener:
    def __init__(self, app: App, function: Function, lease: int) -> None:
        def setting(name: str, default: object) -> str:
            return app.setting(f"extensions.queues.{name}", default)

        self._app = app
        self._function = function
        self._lease = lease
        self._base64 = setting("messageEncoding", "base64").lower() == "base64"
        self._batch = int(setting("batchSize", 16))
        self._threshold = int(setting("newBatchThreshold", (os.cpu_count() or 1) * self._batch // 2))
        self._attempts = int(setting("maxDequeueCount", 5))
        self._retry_delay = _seconds(setting("visibilityTimeout", "00:00:00"))
        self.longest_poll = _seconds(setting("maxPollingInterval", "00:01:00"))
        if not 1 <= self._batch <= 32 or self.longest_poll < _SHORTEST_POLL:
            raise ValueError("host.json: batchSize must be 1 to 32, and maxPollingInterval at least 100 ms.")
        self.connection = os.environ[function.trigger.get("connection") or "AzureWebJobsStorage"]
        self.queue = function.trigger["queueName"].lower()
        self._client = QueueClient(self.connection)
        self._pool = ThreadPoolExecutor(2 * (self._batch + self._threshold))
        self._running: set[Future[None]] = set()
        self._taking = threading.Lock()
        self._last_work, self._drained = time.monotonic(), False

    def start(self) -> None:
        threading.Thread(target=self._poll, daemon=True).start()

    def drain_if_idle(self, seconds: float) -> bool:
        """If it has had no work for that long, it takes no more, and its process can be stopped."""
        with self._taking:
            self._drained = all(each.done() for each in self._running) and time.monotonic() - self._last_work >= seconds
            return self._drained

    def _poll(self) -> None:
        pause = _SHORTEST_POLL
        while True:
            while len(self._running) > self._threshold:
                self._running = wait(self._running, return_when=FIRST_COMPLETED).not_done
            messages: list[Message] = []
            with self._taking, suppress(QueueError):
                if self._drained:
                    return
                messages = self._client.receive(self.queue, self._batch, self._lease)
                self._running |= {self._pool.submit(self._process, message) for message in messages}
            if messages:
                pause = _SHORTEST_POLL
            else:
                time.sleep(pause)
                pause = min(pause * 2, self.longest_poll)

    def _process(self, message: Message) -> None:
        attempt = message.dequeue_count
        try:
            body = self._decode(message.text)
            if body is None or attempt > self._attempts:
                self._move_to_poison(message)
            elif self._invoke(message, body):
                self._client.delete(self.queue, message)
            elif attempt == self._attempts:
                self._move_to_poison(message)
            else:
                self._client.hide(self.queue, message, round(self._retry_delay))
        except QueueError as error:
            log.warning("Message %s comes back when its lease ends: %s", message.id, error)
        self._last_work = time.monotonic()

    def _decode(self, content: str) -> bytes | None:
        try:
            return base64.b64decode(content, validate=True) if self._base64 else content.encode()
        except ValueError:
            return None

    def _invoke(self, message: Message, body: bytes) -> bool:
        metadata = {name: Datum(moment.isoformat(), "string") for name, moment in message.times.items()} | {
            "Id": Datum(message.id, "string"),
            "PopReceipt": Datum(message.pop_receipt, "string"),
            "DequeueCount": Datum(str(message.dequeue_count), "json"),
        }
        invocation = self._pool.submit(self._app.invoke, self._function, Datum(body, "bytes"), metadata)
        while wait([invocation], self._lease / 2).not_done:
            with suppress(QueueError):
                self._client.hide(self.queue, message, self._lease)
        return not isinstance(invocation.exception(), InvocationError)

    def _move_to_poison(self, message: Message) -> None:
        poison = f"{self.queue}-poison"
        log.warning("Moving message %s to queue '%s'.", message.id, poison)
        self._client.create(poison)
        self._client.send(poison, message.text)
        self._client.delete(self.queue, message)


def start_as_queues_appear(listeners: Sequence[QueueListener]) -> None:
    """The host does not create a queue; it waits for it. Most never appear, so one listing looks for them all."""
    clients = {each.connection: QueueClient(each.connection) for each in listeners}
    waiting, pause = list(listeners), _SHORTEST_POLL
    while waiting:
        for connection, client in clients.items():
            with suppress(QueueError):
                present = client.names()
                for listener in [each for each in waiting if each.connection == connection and each.queue in present]:
                    waiting.remove(listener)
                    listener.start()
        time.sleep(pause)
        pause = min(pause * 2, listeners[0].longest_poll)


def _seconds(timespan: str) -> float:
    hours, minutes, seconds = timespan.split(":")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
