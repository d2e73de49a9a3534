"""Runs Bicep, and reads what it compiles."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandbox.tools import tool, tool_env

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"
Json = dict[str, Any]


def bicep(command: str, source: Path, **variables: str) -> Json:
    """Bicep only warns about a misspelt property or an unknown API version, so any warning is a failure."""
    result = subprocess.run(
        [tool("bicep"), command, source, "--stdout"],
        env=tool_env("bicep") | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return json.loads(result.stdout)


def parameters(source: Path, **variables: str) -> Json:
    compiled = json.loads(bicep("build-params", source, **variables)["parametersJson"])
    return {name: entry["value"] for name, entry in compiled["parameters"].items()}


def own_resources(template: Json) -> list[Json]:
    resources = template["resources"]
    return list(resources.values() if isinstance(resources, dict) else resources)


def templates(template: Json) -> Iterator[Json]:
    """A template and every module in it."""
    yield template
    for resource in own_resources(template):
        if resource["type"] == "Microsoft.Resources/deployments":
            yield from templates(resource["properties"]["template"])


def find(template: Json, kind: str) -> list[tuple[Json, Json]]:
    """Each resource of a type, with its module."""
    return [(r, module) for module in templates(template) for r in own_resources(module) if r["type"] == kind]
