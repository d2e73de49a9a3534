"""deploy.py, in a copy of infra/, against a stand-in for `az` that records its calls."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.infra.compiler import INFRA, ROOT, Json

SUBSCRIPTION = "11111111-1111-1111-1111-111111111111"
VAULT = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg-orders/providers/Microsoft.KeyVault/vaults/kv-orders"
CLUSTER = VAULT.replace("KeyVault/vaults", "ContainerService/managedClusters")
CONFIGURATION = f"vaults: [{{name: kv-first}}]\nclusters: [{{name: one, aks: {CLUSTER}}}]"
AZ = """
import json, os, pathlib, sys

state = json.loads(pathlib.Path("az.json").read_text())
failures = state["failures"].get(sys.argv[1])
failure = failures.pop(0) if failures else None
state["calls"].append([sys.argv[1], os.environ.get("KV_RECONCILER_CODE_DEPLOYED")])
pathlib.Path("az.json").write_text(json.dumps(state))
if failure:
    sys.exit(failure)
outputs = {"azurE_RESOURCE_GROUP": {"value": "rg"}, "kV_RECONCILER_APP": {"value": "app"}}
print(json.dumps(state["topics"] if sys.argv[1] == "eventgrid" else {"properties": {"outputs": outputs}}))
"""


@dataclass
class Checkout:
    root: Path

    def deploy(self, *arguments: str, **state: object) -> subprocess.CompletedProcess[str]:
        (self.root / "az.json").write_text(json.dumps({"calls": [], "failures": {}, "topics": []} | state))
        return subprocess.run(
            [sys.executable, "infra/deploy.py", *arguments, "--location", "westeurope", "--pause", "0"],
            cwd=self.root,
            env={"PATH": str(self.root), "PYTHONPATH": str(ROOT), "AZURE_ENV_NAME": "test"},
            capture_output=True,
            text=True,
            check=False,
        )

    @property
    def calls(self) -> list[list[str | None]]:
        return json.loads((self.root / "az.json").read_text())["calls"]

    @property
    def added(self) -> list[Json]:
        return json.loads((self.root / "infra" / "vaults.json").read_text())


@pytest.fixture
def checkout(tmp_path: Path) -> Checkout:
    shutil.copytree(INFRA, tmp_path / "infra")
    shutil.copy(ROOT / ".funcignore", tmp_path)
    (tmp_path / "infra" / "vaults.json").write_text("[]")
    (tmp_path / "infra" / "reconciler.yaml").write_text(CONFIGURATION)
    (tmp_path / "az").write_text(f"#!{sys.executable}{AZ}")
    (tmp_path / "az").chmod(0o755)
    return Checkout(tmp_path)


def test_the_code_goes_in_before_the_subscriptions(checkout):
    result = checkout.deploy("up")
    assert checkout.calls == [["deployment", "false"], ["functionapp", None], ["deployment", "true"]]
    assert (result.returncode, result.stdout) == (0, "AZURE_RESOURCE_GROUP=rg\nKV_RECONCILER_APP=app\n")
    assert "kv-first has no `id`" in result.stderr


def test_a_role_that_has_not_applied_yet_is_waited_for(checkout):
    result = checkout.deploy("apply", failures={"deployment": ["Managed Identity Authorization Error"] * 2})
    assert (result.returncode, len(checkout.calls)) == (0, 3)


def test_any_other_failure_stops_before_the_subscriptions(checkout):
    result = checkout.deploy("up", failures={"functionapp": ["The build failed"]})
    assert (result.returncode, len(checkout.calls)) == (1, 2)
    assert "The build failed" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ((INFRA / "reconciler.yaml").read_text(), "Put your own"),
        (CONFIGURATION.replace("aks:", "kubeconfig:"), "`aks` id"),
        (f"{CONFIGURATION}\nmoed: observe", "moed"),
    ],
    ids=["unedited example", "kubeconfig", "misspelt key"],
)
def test_a_configuration_that_cannot_work_is_not_deployed(checkout, text, cure):
    (checkout.root / "infra" / "reconciler.yaml").write_text(text)
    result = checkout.deploy("up")
    assert (result.returncode, checkout.calls) == (1, [])
    assert cure in result.stderr and "Traceback" not in result.stderr


def test_adding_a_vault_twice_lists_it_once(checkout):
    for spelling in (VAULT, VAULT.lower()):
        assert checkout.deploy("add-vault", spelling).returncode == 0
        assert checkout.calls[-1] == ["deployment", "true"]
    assert checkout.added == [{"id": VAULT}]


def test_a_vault_keeps_the_system_topic_that_it_has(checkout):
    topic = {"name": "theirs", "source": VAULT.lower(), "identity": {"principalId": "some-id"}}
    checkout.deploy("add-vault", VAULT, topics=[{"name": "other", "source": f"{VAULT}-2"}, topic])
    assert checkout.added == [{"id": VAULT, "existingTopic": "theirs"}]


@pytest.mark.parametrize(
    ("vault", "state", "cure"),
    [
        ("kv-orders", {}, "az keyvault show"),
        (VAULT, {"failures": {"resource": ["ResourceNotFound"]}}, "ResourceNotFound"),
        (VAULT, {"topics": [{"name": "theirs", "source": VAULT, "identity": None}]}, "system-assigned identity"),
    ],
)
def test_a_vault_that_cannot_work_is_not_added(checkout, vault, state, cure):
    result = checkout.deploy("add-vault", vault, **state)
    assert (result.returncode, checkout.added) == (1, [])
    assert cure in result.stderr
