"""Lets several processes share control planes and Azurite, which start when one of them first asks."""

import shutil
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import urllib3

from sandbox.azure.storage import Azurite, StorageAccount
from sandbox.cluster.access import Cluster
from sandbox.cluster.control_plane import ControlPlane
from sandbox.service import Service
from sandbox.wire import Request, Response


class Owner(Service):
    """Runs in the process that lives longest; the programs are its children."""

    def __init__(self) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="kv-sandbox-"))
        self._planes: dict[str, ControlPlane] = {}
        self._azurite: Azurite | None = None
        self._starting: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        super().__init__()

    def handle(self, request: Request) -> Response:
        with self._starting[request.path]:
            if request.path == "/storage":
                self._azurite = self._azurite or Azurite(self._directory / "azurite")
                return Response.of(200, asdict(self._azurite.new_account()))
            name = Path(request.path).name
            if name not in self._planes:
                self._planes[name] = ControlPlane(name, self._directory / name, crds=request.query["crds"] == "True")
            cluster = self._planes[name].cluster
            return Response.of(200, {"url": cluster.url, "directory": str(cluster.directory)})

    def stop(self) -> None:
        super().stop()
        for plane in list(self._planes.values()):
            plane.stop()
        if self._azurite:
            self._azurite.stop()
        shutil.rmtree(self._directory, ignore_errors=True)


class Shared:
    """Any process's way to the owner's services."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._clusters: dict[str, Cluster] = {}

    def cluster(self, name: str, *, crds: bool = True) -> Cluster:
        if name not in self._clusters:
            found = self._ask(f"/clusters/{name}?crds={crds}")
            self._clusters[name] = Cluster(name, found["url"], Path(found["directory"]))
        return self._clusters[name]

    def clusters(self, *names: str) -> list[Cluster]:
        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(self.cluster, names))

    def new_storage_account(self) -> StorageAccount:
        return StorageAccount(**self._ask("/storage"))

    def _ask(self, path: str) -> Any:
        answer = urllib3.request("POST", self._url + path, timeout=1800, retries=False)
        if answer.status != 200:
            raise RuntimeError(f"The sandbox could not start {path}:\n{answer.data.decode()}")
        return answer.json()
