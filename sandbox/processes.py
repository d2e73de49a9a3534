"""Child processes that cannot outlive this one."""

import atexit
import os
import queue
import random
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from sandbox.waiting import wait_for

# Asks the kernel for SIGKILL when the parent dies (PR_SET_PDEATHSIG), then becomes the program.
_LAUNCHER = """
import ctypes, os, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, 9)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""

_Launch = tuple[Callable[[], subprocess.Popen[bytes]], Future[subprocess.Popen[bytes]]]
_launches: queue.SimpleQueue[_Launch] = queue.SimpleQueue()
_ports = random.SystemRandom()
_ports_given: set[int] = set()


class ProcessError(RuntimeError):
    """A child ended before it was ready."""


class Child(ABC):
    """A process whose output goes to a log file."""

    name: str
    log: Path
    pid: int

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    def kill(self) -> None: ...

    @property
    def ending(self) -> str:
        return "ended"

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        def tail() -> str:
            return self.log.read_text(errors="replace")[-4000:]

        def is_ready() -> object:
            if not self.alive:
                raise ProcessError(f"{self.name} {self.ending}:\n{tail()}")
            return ready()

        wait_for(is_ready, timeout, describe=tail)


class Process(Child):
    """A program, started afresh."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.name = Path(command[0]).name
        self.log = log
        launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), *map(str, command)]

        def launch() -> subprocess.Popen[bytes]:
            with log.open("ab") as output:
                return subprocess.Popen(
                    launcher,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )

        started: Future[subprocess.Popen[bytes]] = Future()
        _launches.put((launch, started))
        self._child = started.result()
        self.pid = self._child.pid
        atexit.register(self.kill)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def ending(self) -> str:
        return f"ended with status {self._child.returncode}"

    def kill(self) -> None:
        # Nothing in the sandbox has state worth a clean shutdown.
        self._child.kill()
        self._child.wait()
        atexit.unregister(self.kill)


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it before its server does."""
    for _ in range(1000):
        port = _ports.randrange(12000, 32000)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port
    raise ProcessError("No free loopback port was found.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _launch_forever() -> None:
    while True:
        launch, started = _launches.get()
        try:
            started.set_result(launch())
        except OSError as error:
            started.set_exception(error)


# The death signal follows the *thread* that forked, so one thread that never ends starts every child.
threading.Thread(target=_launch_forever, name="launcher", daemon=True).start()
