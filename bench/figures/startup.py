"""Start-up, in new processes."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.figure import Figure, at_most
from bench.lab import Lab
from sandbox.functions.host import PROJECT_ROOT

ROUNDS = 9
_BASELINE = [sys.executable, "-c", "import azure.functions"]
_COMMANDS = {
    "Import and index function_app.py": [sys.executable, "-c", "import function_app; function_app.app.get_functions()"],
    "kv-reconciler --help": [str(Path(sys.executable).with_name("kv-reconciler")), "--help"],
}


def measure(_: Lab) -> Iterator[Figure]:
    rounds = [[_time(command) for command in (_BASELINE, *_COMMANDS.values())] for _ in range(ROUNDS)]
    baseline, *times = map(median, zip(*rounds, strict=True))
    for name, seconds in zip(_COMMANDS, times, strict=True):
        yield at_most(2, name, seconds, baseline, "importing azure.functions alone", f"medians of {ROUNDS}")


def _time(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, check=True, timeout=60)
    return time.perf_counter() - started
