"""Azurite, with a pool of accounts so that each test has an empty one."""

import base64
import itertools
import secrets
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from azure.data.tables import TableServiceClient
from azure.storage.queue import QueueServiceClient

from sandbox.azure.queue_client import QueueClient
from sandbox.processes import Process, free_port, is_listening
from sandbox.proxy import Proxy
from sandbox.tools import tool, tool_env
from sandbox.wire import Json, Request, Response

ACCOUNTS = 2000  # They are passed in one environment variable, which Linux caps at 128 KiB.
_SERVICES = ("blob", "queue", "table")


@dataclass(frozen=True)
class StorageAccount:
    name: str
    key: str
    blob_url: str
    queue_url: str
    table_url: str

    @property
    def connection_string(self) -> str:
        return (
            f"DefaultEndpointsProtocol=http;AccountName={self.name};AccountKey={self.key};"
            f"BlobEndpoint={self.blob_url}/{self.name};QueueEndpoint={self.queue_url}/{self.name};"
            f"TableEndpoint={self.table_url}/{self.name};"
        )

    @property
    def env(self) -> dict[str, str]:
        return {"AzureWebJobsStorage": self.connection_string}

    @cached_property
    def queue_client(self) -> QueueClient:
        return QueueClient(self.connection_string)

    def queues(self) -> QueueServiceClient:
        return QueueServiceClient.from_connection_string(self.connection_string)

    def tables(self) -> TableServiceClient:
        return TableServiceClient.from_connection_string(self.connection_string)

    def message_counts(self) -> dict[str, int]:
        """Messages in each queue, delayed and leased ones included."""
        return {name: self.queue_client.count(name) for name in self.queue_client.names()}

    def rows(self) -> dict[str, list[Json]]:
        with self.tables() as service:
            names = [table.name for table in service.list_tables()]
            return {name: [dict(row) for row in service.get_table_client(name).list_entities()] for name in names}

    def wipe_tables(self) -> None:
        with self.tables() as service:
            for table in list(service.list_tables()):
                service.delete_table(table.name)


class Azurite:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._key = base64.b64encode(secrets.token_bytes(18)).decode()
        self._ports = [free_port() for _ in _SERVICES]
        self._numbers = itertools.count()
        flags = ["--skipApiVersionCheck", "--disableTelemetry", "--inMemoryPersistence", "--silent"]
        for service, port in zip(_SERVICES, self._ports, strict=True):
            flags += [f"--{service}Host", "127.0.0.1", f"--{service}Port", str(port)]
        accounts = ";".join(f"account{number}:{self._key}" for number in range(ACCOUNTS))
        # A larger young generation means fewer collections.
        self._process = Process(
            [tool("node"), "--min-semi-space-size=32", "--max-semi-space-size=32", tool("azurite"), *flags],
            directory / "azurite.log",
            env=tool_env("azurite") | {"AZURITE_ACCOUNTS": accounts},
            cwd=directory,
        )
        self.pid = self._process.pid
        self._process.wait_until(lambda: all(map(is_listening, self._ports)))

    def new_account(self) -> StorageAccount:
        number = next(self._numbers)
        if number >= ACCOUNTS:
            raise RuntimeError(f"All {ACCOUNTS} storage accounts are used up.")
        return StorageAccount(f"account{number}", self._key, *(f"http://127.0.0.1:{port}" for port in self._ports))

    def stop(self) -> None:
        self._process.kill()


class _StorageServiceProxy(Proxy):
    def fault(self, status: int) -> Response:
        code = "ServerBusy" if status in (429, 503) else "InternalError"
        return Response(status, headers={"x-ms-error-code": code})


class StorageProxy:
    """A proxy before each of an account's services. `account` is the same account, reached through them."""

    def __init__(self, account: StorageAccount) -> None:
        self.blob = _StorageServiceProxy(account.blob_url)
        self.queue = _StorageServiceProxy(account.queue_url)
        self.table = _StorageServiceProxy(account.table_url)
        self.services: tuple[Proxy, ...] = (self.blob, self.queue, self.table)
        self.account = replace(account, blob_url=self.blob.url, queue_url=self.queue.url, table_url=self.table.url)

    @property
    def requests(self) -> list[Request]:
        return sorted((request for each in self.services for request in each.requests), key=lambda r: r.time)

    def down(self) -> None:
        for service in self.services:
            service.down()

    def up(self) -> None:
        for service in self.services:
            service.up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for service in self.services:
            service.stop()
