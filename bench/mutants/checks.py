"""Tries one change. It runs in a forked process that imports the changed module from memory, and edits no file."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

from bench.mutants.reach import OPTIONS
from bench.mutants.sampling import Mutant

# All in processor time, so that a busy machine changes no outcome. The slowest test takes a few seconds.
_HANGS_AFTER = 40
_TYPES_AFTER = 3


class _Trial:
    """A pytest plug-in. The linter and the type checker cost more than the quickest tests, and less than the rest."""

    def __init__(self, mutant: Mutant, tests: Sequence[str], budget: float) -> None:
        self._mutant, self._ranks, self._budget = mutant, {test: at for at, test in enumerate(tests)}, budget
        self._began, self._linted = 0.0, False

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = sorted((each for each in items if each.nodeid in self._ranks), key=lambda it: self._ranks[it.nodeid])
        self._began = time.process_time()

    def pytest_runtest_setup(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, _HANGS_AFTER)
        spent = time.process_time() - self._began
        if spent > _TYPES_AFTER and self.fails_lint():
            pytest.exit("noticed", 1)
        if spent > self._budget:
            pytest.exit("survived", 0)

    def fails_lint(self) -> bool:
        """Only the first call checks."""
        if self._linted:
            return False
        self._linted, mutant = True, self._mutant
        # Only what is a fault: a change may also make a line too long, or leave it badly written.
        ruff = [sys.executable, "-m", "ruff", "check", "--select", "F", "--stdin-filename", mutant.path]
        if subprocess.run(ruff, input=mutant.source, text=True, check=False).returncode:
            return True
        with tempfile.TemporaryDirectory() as directory:
            cache, shadow = shutil.copytree(".mypy_cache", Path(directory, "cache")), Path(directory, "shadow.py")
            shadow.write_text(mutant.source)
            command = [sys.executable, "-m", "mypy", "--cache-dir", cache, "--shadow-file", mutant.path, shadow]
            return subprocess.run(command, check=False).returncode != 0


def silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)


def is_noticed(job: tuple[Mutant, Sequence[str], float]) -> bool:
    """The job has the tests in order, and for how many seconds to run them."""
    mutant, tests, budget = job
    original, changed = SourceFileLoader.get_code, str(mutant.path.resolve())
    assert all(getattr(each, "__file__", "") != changed for each in list(sys.modules.values()))

    def get_code(self: SourceFileLoader, name: str) -> object:
        return compile(mutant.source, self.path, "exec") if self.path == changed else original(self, name)

    def hang(*_: object) -> None:
        raise KeyboardInterrupt

    SourceFileLoader.get_code = get_code
    signal.signal(signal.SIGVTALRM, hang)
    trial, files = _Trial(mutant, tests, budget), sorted({each.partition("::")[0] for each in tests})
    return bool(files and pytest.main([*OPTIONS, "-x", *files], [trial])) or trial.fails_lint()
