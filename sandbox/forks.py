"""Python processes that start with their libraries imported, as forks of one that imported them once."""

import ctypes
import gc
import importlib
import json
import os
import runpy
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from sandbox.processes import Child, Process
from sandbox.wire import Json


class Fork(Child):
    """It holds its end of the connection open for as long as it lives."""

    def __init__(self, name: str, log: Path, connection: socket.socket) -> None:
        self.name, self.log = name, log
        self._connection = connection
        self._lock = threading.Lock()
        self.pid = int(connection.recv(32))

    @property
    def alive(self) -> bool:
        with self._lock:
            return self._runs()

    def kill(self) -> None:
        with self._lock:
            if self._runs():
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
                self._connection.recv(1)
            self._connection.close()

    def _runs(self) -> bool:
        if self._connection.fileno() < 0:
            return False
        ending = select.poll()
        ending.register(self._connection, select.POLLIN)
        return not ending.poll(0)


class ForkServer:
    """Forks share what `libraries` set up as they are imported, so none of them may start a thread then."""

    def __init__(self, libraries: Sequence[str]) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="kv-forks-"))
        self._address = self._directory / "socket"
        command = [sys.executable, "-u", "-m", "sandbox.forks", self._address, *libraries]
        self._process = Process(command, self._directory / "server.log", cwd=Path(__file__).parents[1])
        self._process.wait_until(self._address.exists)

    def run(self, module: str, arguments: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path) -> Fork:
        """As `python -m` would, but for the variables that Python itself reads as it starts."""
        log.touch()
        order = {"module": module, "arguments": arguments, "log": str(log.resolve()), "env": env, "cwd": str(cwd)}
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self._address))
        connection.sendall(json.dumps(order).encode() + b"\n")
        return Fork(module, log, connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        shutil.rmtree(self._directory)


def _serve(address: Path) -> tuple[socket.socket, Json]:
    """Returns only in a fork, with its connection and its order."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(socket.AF_UNIX) as listening:
        # The address appears only once it takes connections.
        listening.bind(f"{address}.new")
        listening.listen()
        Path(f"{address}.new").rename(address)
        while True:
            connection, _ = listening.accept()
            if os.fork() == 0:
                with connection.makefile("rb") as reader:
                    return connection, json.loads(reader.readline())
            connection.close()


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main(address: Path, libraries: Sequence[str]) -> None:
    for name in libraries:
        importlib.import_module(name)
    gc.freeze()  # Or a fork's collector would touch, and so copy, every shared page.
    server = os.getpid()
    connection, order = _serve(address)
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: it ends with the server.
    if os.getppid() != server:
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with Path(order["log"]).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(order["env"])
    os.chdir(order["cwd"])
    sys.argv[1:] = order["arguments"]
    connection.sendall(b"%d" % os.getpid())
    runpy.run_module(order["module"], run_name="__main__")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
