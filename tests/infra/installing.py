"""Virtual environments apart from the one that runs the tests."""

import os
import subprocess
import sys
from pathlib import Path

# Tests narrow the trusted CAs to the sandbox's own, which would break a download.
_STARTUP_ENVIRONMENT = dict(os.environ)


def uv(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "uv", "--system-certs", "--quiet", *arguments]
    result = subprocess.run(command, env=_STARTUP_ENVIRONMENT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def install(directory: Path, python: str | Path, *requirements: str | Path) -> Path:
    """Returns the new environment's bin directory."""
    uv("venv", "--no-project", "--python", python, directory)
    uv("pip", "install", "--python", directory, *requirements)
    return directory / "bin"


def outside_environment() -> dict[str, str]:
    """This process's environment, with nothing that leads back to the checkout."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
