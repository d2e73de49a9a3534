from pathlib import Path

import pytest

from sandbox.forks import ForkServer
from sandbox.processes import ProcessError
from sandbox.waiting import wait_for

PROGRAM = """
import os, sys, threading
print(sys.argv[1], os.environ.get("OWN"), "HOME" in os.environ, "wave" in sys.modules)
threading.Event().wait()
"""


def test_a_fork_has_the_libraries_and_its_own_settings_and_ends_with_the_server(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    with ForkServer(["wave"]) as server:
        first, second = (server.run("program", [each], tmp_path / each, {"OWN": each}, tmp_path) for each in "ab")
        wait_for(lambda: all("\n" in each.log.read_text() for each in (first, second)))
        assert [each.log.read_text() for each in (first, second)] == ["a a False True\n", "b b False True\n"]

        first.kill()
        assert (first.alive, second.alive) == (False, True)
        wait_for(lambda: not Path(f"/proc/{first.pid}").exists())

        with pytest.raises(ProcessError, match="No module named absent"):
            server.run("absent", [], tmp_path / "c", {}, tmp_path).wait_until(lambda: False)
    wait_for(lambda: not second.alive)
