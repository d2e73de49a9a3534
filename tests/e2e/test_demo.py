"""`make demo`, as a newcomer runs it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from demo.stage import install_tools
from sandbox.waiting import wait_for

# Two control planes of three programs each, Azurite and the Function App.
PROGRAMS = 8


@pytest.fixture
def demo(tmp_path):
    install_tools()
    with subprocess.Popen(
        [sys.executable, "-m", "demo"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        yield process
        process.kill()


def children(process, at_least):
    def enough():
        pids = set()
        for listing in Path(f"/proc/{process.pid}/task").glob("*/children"):
            with suppress(OSError):
                pids.update(listing.read_text().split())
        return pids if len(pids) >= at_least else None

    return wait_for(enough, 120)


def leftovers(pids, directory):
    return [pid for pid in pids if Path(f"/proc/{pid}").exists()] + list(directory.glob("kv-demo-*"))


@pytest.mark.long
def test_the_demo_tells_its_story_and_stops_what_it_started(demo, tmp_path):
    pids = children(demo, PROGRAMS)
    output, errors = demo.communicate(timeout=600)

    assert (demo.returncode, errors) == (0, ""), output + errors
    outcomes = re.findall(r"^\d\. .*: (\w+) in [\d.]+ s$", output, re.M)
    assert outcomes == ["partial", "done", "done", "halted", "done", "partial"]
    assert re.findall(r"verify exits (\d)", output) == ["3", "0"]
    restarted = re.findall(r"production +(\w+) +\w{6} -> \w{6} +restarted", output)
    assert restarted == ["checkout", "gateway", "invoices", "invoices"]
    for why in ("it opted out", "it does not use db-password", "halted"):
        assert f"left alone: {why}" in output
    assert len(output.splitlines()) <= 39
    assert max(map(len, output.splitlines())) <= 100
    assert not leftovers(pids, tmp_path)


def test_ctrl_c_while_it_starts_leaves_nothing_behind(demo, tmp_path):
    pids = children(demo, 3)
    demo.send_signal(signal.SIGINT)
    _, errors = demo.communicate(timeout=600)

    assert (demo.returncode, errors.strip()) == (130, "Interrupted. All stopped.")
    assert not leftovers(pids, tmp_path)
